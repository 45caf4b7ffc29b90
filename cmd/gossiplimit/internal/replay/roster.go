package replay

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net/netip"
	"strings"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/accesslog"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// subject is whom a limit counts: an address, a token, an account or everyone.
type subject struct {
	label string // safe to show but for escaping: never a token
}

// sender is one pair of address and token in the log.
type sender struct {
	addr    netip.Addr
	token   *policy.TokenDigest
	account policy.Account
	listed  bool // the policy lists the token

	byAddress, byToken, byAccount *subject
	// client is the sender as the report lists it.
	client *subject
}

// roster works out who is behind each request.
type roster struct {
	policy   *policy.Compiled
	everyone *subject
	// finest is the closest that any limit looks at a client.
	finest policy.By

	addresses map[netip.Addr]*subject // by the first address of the group
	hosts     map[string]netip.Addr
	tokens    map[policy.TokenDigest]*subject
	accounts  map[string]*subject
	rand      *rand.Rand
}

func newRoster(p *policy.Compiled) *roster {
	ro := &roster{
		policy: p, everyone: &subject{"everyone"}, finest: policy.ByIP,
		addresses: map[netip.Addr]*subject{{}: {"(no address)"}}, hosts: map[string]netip.Addr{"": {}},
		tokens: map[policy.TokenDigest]*subject{}, accounts: map[string]*subject{},
		rand: rand.New(rand.NewPCG(0, 0)),
	}
	for i := range p.NumLimits() {
		if by := p.Limit(i).By(); by == policy.ByToken || by == policy.ByClient && ro.finest != policy.ByToken {
			ro.finest = by
		}
	}
	return ro
}

// identify returns the sender of each entry.
func (ro *roster) identify(entries []accesslog.Entry) ([]*sender, error) {
	type pair struct {
		client string
		token  *policy.TokenDigest
	}
	known, senders := map[pair]*sender{}, make([]*sender, len(entries))
	var firsts []int
	for i := range entries {
		key := pair{entries[i].Client, entries[i].TokenDigest}
		if senders[i] = known[key]; senders[i] == nil {
			senders[i] = ro.newSender(key.client, key.token)
			known[key], firsts = senders[i], append(firsts, i)
		}
	}
	// Host names come second, so that none is given an address of the log's.
	for _, i := range firsts {
		s := senders[i]
		if !s.addr.IsValid() {
			var err error
			if s.addr, err = ro.addressOfHost(entries[i].Client); err != nil {
				return nil, err
			}
			s.byAddress = ro.addresses[ro.group(s.addr).Addr()]
		}
		s.client = s.subject(ro.finest)
		if !s.addr.IsValid() && s.client == s.byAddress {
			s.client = cmp.Or(s.byToken, s.client)
		}
	}
	return senders, nil
}

func (ro *roster) newSender(client string, token *policy.TokenDigest) *sender {
	s := &sender{token: token}
	if addr, err := netip.ParseAddr(client); err == nil {
		group := ro.group(addr)
		label := group.String()
		if group.IsSingleIP() {
			label = group.Addr().String()
		}
		s.addr, s.byAddress = addr, subjectIn(ro.addresses, group.Addr(), label)
	}
	if token != nil {
		s.byToken = subjectIn(ro.tokens, *token, shortDigest("sha256:"+token.Hex()))
		if s.account, s.listed = ro.policy.Account(*token); s.account.Client != "" {
			s.byAccount = subjectIn(ro.accounts, s.account.Client, s.account.Client)
		}
	}
	return s
}

func subjectIn[K comparable](all map[K]*subject, key K, label string) *subject {
	if all[key] == nil {
		all[key] = &subject{label}
	}
	return all[key]
}

// shortDigest cuts a "sha256:" digest to 12 digits, and leaves other text alone.
func shortDigest(text string) string {
	if digits, ok := strings.CutPrefix(text, "sha256:"); ok && len(digits) > 12 {
		return "sha256:" + digits[:12]
	}
	return text
}

// group returns the addresses that count as one with addr.
func (ro *roster) group(addr netip.Addr) netip.Prefix {
	bits := addr.BitLen()
	if addr.Is6() {
		bits = ro.policy.IPv6Prefix()
	}
	group, _ := addr.Prefix(bits) // the policy's length is valid
	return group
}

// addressOfHost gives a host name an address of its own, which no exemption or
// override matches.
func (ro *roster) addressOfHost(name string) (netip.Addr, error) {
	folded := strings.ToLower(name)
	if addr, ok := ro.hosts[folded]; ok {
		return addr, nil
	}
	for attempt := range 1000 {
		addr := ro.candidate(attempt)
		if first := ro.group(addr).Addr(); ro.addresses[first] == nil && !ro.singledOut(addr) {
			ro.hosts[folded], ro.addresses[first] = addr, &subject{name}
			return addr, nil
		}
	}
	return netip.Addr{}, errors.New("the log has host names, and the policy exempts all or nearly all addresses that could stand for them; narrow its exempt addresses")
}

// candidate draws from the reserved block 240.0.0.0/4 at first. If the policy
// has claimed that, any address will do.
func (ro *roster) candidate(attempt int) netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], ro.rand.Uint64())
	switch {
	case attempt < 8:
		b[0] |= 240
	case attempt%2 == 0:
		return netip.AddrFrom16(b)
	}
	return netip.AddrFrom4([4]byte(b[:]))
}

func (ro *roster) singledOut(addr netip.Addr) bool {
	for i := range ro.policy.NumLimits() {
		l := ro.policy.Limit(i)
		if _, overridden := l.AddressOverride(addr); overridden || l.Exempt().Address(addr) {
			return true
		}
	}
	return ro.policy.Exempt().Address(addr)
}

// subject returns whom a limit that is not global counts. A log has no headers,
// so a limit by header falls back on the address.
func (s *sender) subject(by policy.By) *subject {
	switch {
	case by == policy.ByToken && s.token != nil:
		return s.byToken
	case by == policy.ByClient && s.listed:
		return cmp.Or(s.byAccount, s.byToken)
	}
	return s.byAddress
}

func (s *sender) exempt(e *policy.Exemptions) bool {
	return !e.Empty() && (s.addr.IsValid() && e.Address(s.addr) || s.token != nil && e.Token(*s.token) ||
		s.byAccount != nil && e.Client(s.account.Client))
}

// terms returns whom a limit counts for a request, and the index of their tier.
// It has to agree with the node, which does not tell.
func (ro *roster) terms(l *policy.CompiledLimit, s *sender, loggedPlan string) (who *subject, tier int) {
	var overridden bool
	switch who = s.subject(l.By()); {
	case l.By() == policy.ByGlobal:
		who = ro.everyone
	case who == s.byToken:
		tier, overridden = l.TokenOverride(*s.token)
	case who == s.byAccount:
		tier, overridden = l.KeyOverride(s.account.Client)
	default:
		tier, overridden = l.AddressOverride(s.addr)
	}
	if !overridden {
		tier = l.PlanTier(cmp.Or(loggedPlan, s.account.Plan, ro.policy.DefaultPlan()))
	}
	return who, tier
}
