package replay

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/accesslog"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/netrange"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// subject is whom a limit counts: an address, a token, an account or everyone.
type subject struct {
	as   policy.By
	name string // never a token or its digest
}

// label is the subject as the report shows it.
func (s subject) label() string { return cli.Escape(s.name) }

// sender is one pair of address and token in the log.
type sender struct {
	addr  netip.Addr
	token *policy.TokenDigest
	// tokenName stands for the token in the report.
	tokenName string
	// place names the group of addresses that count as one with addr, or the host that addr stands for.
	place string
	// listed says that the policy lists the token, and account names its client if it has one.
	listed  bool
	account string
	// client is the sender as the report lists it.
	client subject
}

// as returns the subject that stands for a sender who is counted as the cluster has said.
func (s *sender) as(by policy.By) subject {
	switch by {
	case policy.ByGlobal:
		return subject{by, "everyone"}
	case policy.ByClient:
		return subject{by, s.account}
	case policy.ByToken:
		return subject{by, s.tokenName}
	}
	return subject{policy.ByIP, s.place}
}

// roster names those behind each request. Which of them a limit counts is for
// the cluster to say.
type roster struct {
	policy  *compiled.Policy
	cluster *sim.Cluster // it is only asked how a request is counted, and is never charged
	// finest is the closest that any limit looks at a client.
	finest policy.By
	// finestLimit names one that looks so closely, unless that is by address.
	finestLimit []string

	// places names each group of addresses that is taken, by its first address.
	places map[netip.Addr]string
	// hosts has the address that stands for each host name, in lower case.
	hosts map[string]netip.Addr
	// tokens names each token, by its "sha256:" digest, after the line of its first request.
	// A digest of a password, as under Basic authentication, would give the password away.
	tokens map[string]string
	rand   *rand.Rand
}

func newRoster(p *compiled.Policy, cluster *sim.Cluster) *roster {
	ro := &roster{
		policy: p, cluster: cluster, finest: policy.ByIP,
		places: map[netip.Addr]string{{}: "(no address)"}, hosts: map[string]netip.Addr{"": {}},
		tokens: map[string]string{},
		rand:   rand.New(rand.NewPCG(0, 0)),
	}
	for _, l := range p.Limits {
		by := firstDimension(l)
		if !l.Explicit && (by == policy.ByToken || by == policy.ByClient && ro.finest != policy.ByToken) {
			ro.finest = by
			ro.finestLimit = []string{l.Name}
		}
	}
	return ro
}

func firstDimension(l *compiled.Limit) policy.By { return policy.By(l.Dimensions[0].String()) }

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
		if known[key] == nil {
			known[key] = ro.newSender(&entries[i])
			firsts = append(firsts, i)
		}
		senders[i] = known[key]
	}
	// Host names come second, so that none is given an address of the log's.
	for _, i := range firsts {
		s := senders[i]
		if !s.addr.IsValid() {
			var err error
			if s.addr, err = ro.addressOfHost(entries[i].Client); err != nil {
				return nil, err
			}
		}
		s.place = ro.places[ro.cluster.Group(s.addr).Addr()]
		s.client = s.as(policy.ByIP)
		if ro.finestLimit != nil {
			met, err := ro.cluster.Explain(nil, node.Request{Limits: ro.finestLimit, TokenDigest: s.token, Addr: s.addr})
			if err != nil {
				return nil, err
			}
			s.client = s.as(met[0].As)
		}
		if !s.addr.IsValid() && s.client.as == policy.ByIP && s.token != nil {
			s.client = s.as(policy.ByToken)
		}
	}
	return senders, nil
}

func (ro *roster) newSender(e *accesslog.Entry) *sender {
	s := &sender{token: e.TokenDigest}
	if addr, err := netip.ParseAddr(e.Client); err == nil {
		s.addr = addr
		group := ro.cluster.Group(addr)
		ro.places[group.Addr()] = netrange.Text(group)
	}
	if s.token != nil {
		account, listed := ro.policy.Account(*s.token)
		s.account, s.listed = account.Client, listed
		digest := "sha256:" + s.token.Hex()
		s.tokenName = cmp.Or(ro.tokens[digest], fmt.Sprint("token of line ", e.Line))
		ro.tokens[digest] = s.tokenName
	}
	return s
}

// overrideName names a token of the log's as the report does, cuts the "sha256:" digest of
// any other value to 12 digits, and leaves other text alone.
func (ro *roster) overrideName(text string) string {
	if name, known := ro.tokens[text]; known {
		return name
	}
	if digits, ok := strings.CutPrefix(text, "sha256:"); ok && len(digits) > 12 {
		return "sha256:" + digits[:12]
	}
	return text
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
		if first := ro.cluster.Group(addr).Addr(); ro.places[first] == "" && !ro.singledOut(addr) {
			ro.hosts[folded] = addr
			ro.places[first] = name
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
	for _, l := range ro.policy.Limits {
		if _, overridden := l.AddressOverride(addr); overridden || l.Exemptions.Address(addr) {
			return true
		}
	}
	return ro.policy.Exemptions.Address(addr)
}

// owner names a counter by the first request that meets it. A value other than a host
// may be a secret, so its sender stands for it.
func (ro *roster) owner(s *sender, host string, m sim.Explanation) subject {
	l := ro.policy.Limits[m.Limit]
	switch {
	case l.By == policy.ByHost && m.Missing == "":
		return subject{l.By, routing.CleanHost(host)}
	case len(l.Dimensions) > 1, l.Dimensions[0].Kind > compiled.DimensionIP && m.Missing == "":
		return subject{l.By, string(l.By) + " of " + s.client.name}
	}
	return s.as(m.As)
}
