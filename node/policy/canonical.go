package policy

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/netrange"
	"github.com/gossiplimit/gossiplimit/internal/wording"
)

const (
	maxLimits = 10_000
	// maxName is the length in bytes of the longest name of a client, a plan or a header.
	maxName = 256
	// maxPlanRules is how many priorities may have both a plan and a match. A request
	// marks those that it matches in one word.
	maxPlanRules = 64

	digestPrefix = "sha256:"
	// maxDigests is how many hashed tokens fill MaxSize.
	maxDigests = MaxSize / (len(digestPrefix) + 2*len(TokenDigest{}))

	limitsForm    = "expected at least one, such as limits: [{name: api, rate: 100/min}]"
	tooManyLimits = "a policy holds at most 10000 limits"
)

// Canonical validates p, and returns it as nodes use it: with defaults filled in, each
// set sorted, and each token replaced by its digest. The result shares no memory
// with p that could change. An error is an [*Error].
func (p *Policy) Canonical() (*Policy, error) {
	var c checker
	out := c.policy(p)
	if c.err != nil {
		return nil, c.err
	}
	return out, nil
}

// A checker validates a policy. Each of its methods returns the canonical form of
// one part. It keeps the first fault and carries on, so that each step need not check.
type checker struct {
	err *Error
	// errAt is the value that err is about.
	errAt place
	// within names the limit being checked, for errors.
	within string

	ipv6Prefix int
	// accounts has the listed tokens, and clients the names of their owners.
	accounts map[TokenDigest]Account
	clients  map[string]bool
	// routes and digests count towards maxRoutes and maxDigests.
	routes, digests int
}

func (c *checker) fail(at place, format string, args ...any) {
	if c.err == nil {
		c.err = &Error{Cause: c.within + fmt.Sprintf(format, args...)}
		c.errAt = at
	}
}

// each applies check to a list's entries until there is a fault.
func each[T any](c *checker, at place, in []T, check func(place, T) T) []T {
	var out []T
	for i := 0; i < len(in) && c.err == nil; i++ {
		out = append(out, check(at.item(i), in[i]))
	}
	return out
}

// set is each for a list whose order and repeats mean nothing.
func set(c *checker, at place, in []string, check func(place, string) string) []string {
	return asSet(each(c, at, in, check))
}

// eachEntry is each for a mapping, whose keys check may change too. If two become one, the fault is twice.
func eachEntry[V any](c *checker, at place, in map[string]V, twice string, check func(place, string, V) (string, V)) map[string]V {
	out := make(map[string]V, len(in))
	for _, written := range sortedKeys(in) {
		key, v := check(at.key(written), written, in[written])
		if _, seen := out[key]; seen {
			c.fail(at.key(written), "%s; keep one", twice)
		}
		if c.err != nil {
			break
		}
		out[key] = v
	}
	return out
}

func asSet[T cmp.Ordered](in []T) []T { return slices.Compact(slices.Sorted(slices.Values(in))) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (c *checker) policy(in *Policy) *Policy {
	if in == nil || len(in.Limits) == 0 && !in.CallSiteLimits {
		c.fail(top.key("limits"), "the policy has no limits; %s", limitsForm)
		return nil
	}
	if len(in.Limits) > maxLimits {
		c.fail(top.key("limits"), tooManyLimits)
	}
	out := *in
	// The clients go first, since they say which of the names in the rest are tokens.
	out.Clients = c.clientSettings(top.key("clients"), in.Clients)
	out.Exempt = c.exempt(top.key("exempt"), in.Exempt, false)
	out.Priorities = c.priorities(top.key("priorities"), in.Priorities)
	out.Limits = c.limits(top.key("limits"), in.Limits)
	return &out
}

func (c *checker) clientSettings(at place, in Clients) Clients {
	c.ipv6Prefix = cmp.Or(in.IPv6Prefix, DefaultIPv6Prefix)
	if c.ipv6Prefix < 1 || c.ipv6Prefix > 128 {
		c.fail(at.key("ipv6_prefix"), "ipv6_prefix is %d; expected 1 to 128", c.ipv6Prefix)
	}
	c.accounts = map[TokenDigest]Account{}
	c.clients = map[string]bool{}
	return Clients{
		TokenHeader:    c.header(at.key("token_header"), "token_header", cmp.Or(in.TokenHeader, DefaultTokenHeader)),
		TrustedProxies: c.ranges(at.key("trusted_proxies"), "trusted_proxies", in.TrustedProxies),
		AddressHeader:  c.header(at.key("address_header"), "address_header", cmp.Or(in.AddressHeader, DefaultAddressHeader)),
		IPv6Prefix:     c.ipv6Prefix,
		DefaultPlan:    c.optionalName(at.key("default_plan"), "default_plan", in.DefaultPlan),
		Tokens:         eachEntry(c, at.key("tokens"), in.Tokens, "tokens: a token is listed twice, once as its digest", c.account),
	}
}

func (c *checker) account(at place, token string, a Account) (string, Account) {
	digest := c.token(at, "tokens", token)
	c.optionalName(at, "a token's client", a.Client)
	c.optionalName(at, "a token's plan", a.Plan)
	c.accounts[digest] = a
	c.clients[a.Client] = true
	return digestText(digest), a
}

// header leaves the text out of its error: "Authorization: Bearer ..." is a likely slip.
func (c *checker) header(at place, what, name string) string {
	if !wording.IsWord(name) || len(name) > maxName {
		c.fail(at, "%s needs the name of a header and nothing else, such as X-Api-Key", what)
	}
	return http.CanonicalHeaderKey(name)
}

func (c *checker) name(at place, what, name string) string {
	if !wording.IsPlain(name) || len(name) > maxName {
		c.fail(at, "%s must be 1 to %d bytes of text, with no control character and no space at either end", what, maxName)
	}
	return name
}

func (c *checker) optionalName(at place, what, name string) string {
	if name == "" {
		return ""
	}
	return c.name(at, what, name)
}

func (c *checker) ranges(at place, what string, in []string) (out []string) {
	for i, text := range in {
		if _, ok := netrange.Parse(text); !ok {
			c.fail(at.item(i), "%s: %s is not an address or a range; expected a form such as 192.0.2.7, 10.0.0.0/8 or 2001:db8::/32", what, wording.Quote(text))
			return nil
		}
	}
	for _, p := range netrange.NewSet(in) {
		out = append(out, netrange.Text(p))
	}
	return out
}

// exempt takes a client that the policy does not list for a token if byToken is set.
func (c *checker) exempt(at place, in Exempt, byToken bool) Exempt {
	return Exempt{
		Addresses: c.ranges(at.key("addresses"), "exempt addresses", in.Addresses),
		Paths:     c.match(at, Match{Paths: in.Paths}).Paths,
		Clients: set(c, at.key("clients"), in.Clients, func(at place, client string) string {
			if c.isToken(client) || byToken && !c.clients[client] {
				return digestText(c.token(at, "exempt clients", client))
			}
			return c.name(at, "an exempt client", client)
		}),
	}
}

func (c *checker) priorities(at place, in []PriorityRule) []PriorityRule {
	planRules := 0
	return each(c, at, in, func(at place, r PriorityRule) PriorityRule {
		if r.Plan != "" && !r.Match.IsZero() {
			planRules++
		}
		switch {
		case r.Priority == 0 || r.Plan == "" && r.Match.IsZero():
			c.fail(at, "each of priorities needs a priority, and a plan or a match, such as {plan: free, priority: low}")
		case r.Priority > PriorityCritical:
			c.fail(at, unknownPriority, uint8(r.Priority))
		case planRules > maxPlanRules:
			c.fail(at, "at most %d priorities may have both a plan and a match", maxPlanRules)
		}
		c.optionalName(at.key("plan"), "plan", r.Plan)
		r.Match = c.match(at.key("match"), r.Match)
		return r
	})
}

// isToken reports whether text, given where a client is named, stands for a token.
func (c *checker) isToken(text string) bool {
	_, listed := c.accounts[DigestToken(text)]
	return isDigest(text) || listed && !c.clients[text]
}

func (c *checker) token(at place, what, text string) TokenDigest {
	if hasPrefixFold(text, "Bearer ") {
		c.fail(at, `%s: write the token without "Bearer "`, what)
	}
	return c.secret(at, what, text)
}

// secret reads a value or its digest. Its errors leave the text out.
func (c *checker) secret(at place, what, text string) TokenDigest {
	// Refusing here saves the far greater cost of writing the policy out.
	c.digests++
	if c.digests > maxDigests {
		c.fail(at, tooLargeWritten)
	}
	if !isDigest(text) {
		if !wording.IsPlain(text) {
			c.fail(at, "%s: a token or key cannot be empty, hold a control character, or begin or end with a space", what)
		}
		return DigestToken(text)
	}
	raw, err := hex.DecodeString(text[len(digestPrefix):])
	if err != nil || len(raw) != len(TokenDigest{}) {
		c.fail(at, "%s: a digest is sha256: and 64 hex digits", what)
		return TokenDigest{}
	}
	return TokenDigest(raw)
}

func digestText(d TokenDigest) string { return digestPrefix + d.Hex() }

func isDigest(text string) bool { return hasPrefixFold(text, digestPrefix) }

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}
