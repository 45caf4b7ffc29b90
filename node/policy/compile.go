package policy

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

const (
	maxLimits = 10_000
	// maxMarked is how many rules one word of a Route or Hit can mark.
	maxMarked = 64
	// maxRoutes caps paths x hosts over the whole policy.
	maxRoutes = 100_000
	maxName   = 256
)

// Compile validates p and indexes it. The result shares no memory with p that
// could change. An error is an [*Error].
func (p *Policy) Compile() (*Compiled, error) {
	out, err := index(p, nil)
	if err != nil {
		return nil, err
	}
	if out.text, err = marshal(&out.source); err != nil {
		return nil, &Error{Cause: "the policy cannot be written as YAML: " + err.Error()}
	}
	if len(out.text) > MaxSize {
		return nil, &Error{Cause: tooLargeWritten}
	}
	return out, nil
}

// compiler keeps the first fault and carries on, so that each step need not check.
type compiler struct {
	out   *Compiled
	lines lines
	err   *Error
	// within names the limit being compiled, for errors.
	within  string
	clients map[string]bool
	routes  int
	digests int
}

// index is all of compiling but the canonical text, which costs several times the rest.
func index(p *Policy, l lines) (*Compiled, error) {
	if p == nil || len(p.Limits) == 0 && !p.CallSiteLimits {
		return nil, &Error{Line: l.find(top.key("limits")), Cause: "the policy has no limits; " + policyForm}
	}
	if len(p.Limits) > maxLimits {
		return nil, &Error{Line: l.find(top.key("limits")), Cause: tooManyLimits}
	}
	out := &Compiled{byName: map[string]*CompiledLimit{}}
	c := &compiler{out: out, lines: l, clients: map[string]bool{}}
	out.source.ExactPaths, out.routes.strict = p.ExactPaths, p.ExactPaths
	out.source.CallSiteLimits = p.CallSiteLimits
	out.source.Clients = c.compileClients(top.key("clients"), p.Clients)
	out.source.Exempt, out.exempt = c.exempt(top.key("exempt"), p.Exempt, target{kind: targetExempt}, false)
	out.source.Priorities = c.priorities(top.key("priorities"), p.Priorities)
	for i := 0; i < len(p.Limits) && c.err == nil; i++ {
		c.limit(top.key("limits").item(i), p.Limits[i])
	}
	if c.err != nil {
		return nil, c.err
	}
	return out, nil
}

func (c *compiler) fail(at place, format string, args ...any) {
	if c.err == nil {
		c.err = &Error{Line: c.lines.find(at), Cause: c.within + fmt.Sprintf(format, args...)}
	}
}

func (c *compiler) compileClients(at place, in Clients) Clients {
	out := Clients{
		TokenHeader:   c.header(at.key("token_header"), "token_header", cmp.Or(in.TokenHeader, defaultTokenHeader)),
		AddressHeader: c.header(at.key("address_header"), "address_header", cmp.Or(in.AddressHeader, defaultAddressHeader)),
		IPv6Prefix:    cmp.Or(in.IPv6Prefix, defaultIPv6Prefix),
		DefaultPlan:   c.optionalName(at.key("default_plan"), "default_plan", in.DefaultPlan),
		Tokens:        map[string]Account{},
	}
	if out.IPv6Prefix < 1 || out.IPv6Prefix > 128 {
		c.fail(at.key("ipv6_prefix"), "ipv6_prefix is %d; expected 1 to 128", out.IPv6Prefix)
	}
	c.out.proxies = c.ranges(at.key("trusted_proxies"), "trusted_proxies", in.TrustedProxies)
	out.TrustedProxies = c.out.proxies.texts()

	c.out.accounts = map[TokenDigest]Account{}
	for _, token := range sortedKeys(in.Tokens) {
		if c.err != nil {
			break
		}
		at, account := at.key("tokens").key(token), in.Tokens[token]
		digest, err := parseToken(token)
		if err != nil {
			c.fail(at, "tokens: %v", err)
		} else if _, twice := c.out.accounts[digest]; twice {
			c.fail(at, "tokens: a token is listed twice, once as its digest; keep one")
		}
		c.optionalName(at, "a token's client", account.Client)
		c.optionalName(at, "a token's plan", account.Plan)
		c.clients[account.Client] = true
		out.Tokens[c.digestText(at, digest)] = account
		c.out.accounts[digest] = Account{Client: account.Client, Plan: cmp.Or(account.Plan, out.DefaultPlan)}
	}
	return out
}

const (
	defaultTokenHeader   = "Authorization"
	defaultAddressHeader = "X-Forwarded-For"
	defaultIPv6Prefix    = 64
)

// digestText refuses a policy whose digests alone outgrow MaxSize, before the
// far greater cost of writing it out.
func (c *compiler) digestText(at place, d TokenDigest) string {
	c.digests++
	if c.digests > maxDigests {
		c.fail(at, tooLargeWritten)
	}
	return digestText(d)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// header leaves the text out of its error: "Authorization: Bearer ..." is a likely slip.
func (c *compiler) header(at place, what, name string) string {
	if !isWord(name) || len(name) > maxName {
		c.fail(at, "%s needs the name of a header and nothing else, such as X-Api-Key", what)
	}
	return http.CanonicalHeaderKey(name)
}

func (c *compiler) name(at place, what, name string) string {
	if !plainText(name) || len(name) > maxName {
		c.fail(at, "%s must be 1 to %d bytes of text, with no control character and no space at either end", what, maxName)
	}
	return name
}

func (c *compiler) optionalName(at place, what, name string) string {
	if name == "" {
		return ""
	}
	return c.name(at, what, name)
}

func (c *compiler) ranges(at place, what string, texts []string) ranges {
	var all []netip.Prefix
	for i, text := range texts {
		p, ok := parseRange(text)
		if !ok {
			c.fail(at.item(i), "%s: %s is not an address or a range; expected a form such as 192.0.2.7, 10.0.0.0/8 or 2001:db8::/32", what, quote(text))
			return nil
		}
		all = append(all, p)
	}
	return newRanges(all)
}

// isToken reports whether text, given where a client is named, stands for a token.
func (c *compiler) isToken(text string) bool {
	_, listed := c.out.accounts[DigestToken(text)]
	return isDigest(text) || listed && !c.clients[text]
}

// exempt takes a client that the policy does not list for a token if byToken is set.
func (c *compiler) exempt(at place, in Exempt, t target, byToken bool) (Exempt, Exemptions) {
	e := Exemptions{addresses: c.ranges(at.key("addresses"), "exempt addresses", in.Addresses)}
	out := Exempt{Addresses: e.addresses.texts()}
	if len(in.Paths) > 0 {
		out.Paths = c.match(at, Match{Paths: in.Paths}, t).Paths
	}
	if len(in.Clients) > 0 {
		e.names, e.digests = map[string]bool{}, map[TokenDigest]bool{}
	}
	for i, client := range in.Clients {
		if c.err != nil {
			break
		}
		if c.isToken(client) || byToken && !c.clients[client] {
			digest, err := parseToken(client)
			if err != nil {
				c.fail(at.key("clients").item(i), "exempt clients: %v", err)
			}
			e.digests[digest], client = true, c.digestText(at.key("clients").item(i), digest)
		} else {
			e.names[c.name(at.key("clients").item(i), "an exempt client", client)] = true
		}
		out.Clients = append(out.Clients, client)
	}
	out.Clients = asSet(out.Clients)
	return out, e
}

func asSet(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}

func (c *compiler) priorities(at place, in []PriorityRule) []PriorityRule {
	p := &c.out.priorities
	p.byPlan = map[string]int{}
	for i, rule := range in {
		at := at.item(i)
		if rule.Priority == 0 || rule.Plan == "" && rule.Match.empty() {
			c.fail(at, "each of priorities needs a priority, and a plan or a match, such as {plan: free, priority: low}")
		}
		c.priority(at, rule.Priority)
		c.optionalName(at.key("plan"), "plan", rule.Plan)
		if rule.Match.empty() {
			p.byPlan[rule.Plan] = earlier(p.byPlan[rule.Plan], i+1)
		} else {
			rule.Match = c.match(at.key("match"), rule.Match, target{kind: targetPriority, value: int64(i)})
			if rule.Plan != "" {
				p.planRules = append(p.planRules, i)
			}
		}
		if len(p.planRules) > maxMarked {
			c.fail(at, "at most %d priorities may have both a plan and a match", maxMarked)
		}
		p.rules = append(p.rules, rule)
	}
	return p.rules
}

func (c *compiler) priority(at place, p Priority) {
	if p > PriorityCritical {
		c.fail(at, "unknown priority %d; expected PriorityLow to PriorityCritical", uint8(p))
	}
	c.out.priorities.used = c.out.priorities.used || p != 0
}

// match routes the requests that in selects to t, and returns its canonical form.
func (c *compiler) match(at place, in Match, t target) Match {
	out := Match{
		Methods: c.methods(at.key("methods"), in.Methods),
		Hosts:   c.hosts(at.key("hosts"), in.Hosts),
		Paths:   asSet(slices.Clone(in.Paths)),
	}
	hosts, paths := out.Hosts, in.Paths
	if len(hosts) == 0 {
		hosts = []string{""}
	}
	if len(paths) == 0 {
		paths = []string{"/"}
	}
	r := &c.out.routes
	r.targets = append(r.targets, t)
	for i, text := range paths {
		p, err := parsePattern(text)
		l := leaf{target: len(r.targets) - 1, methods: out.Methods}
		if c.routes += len(hosts) * (1 + len(p.segments)/8); c.routes > maxRoutes {
			c.fail(at, "the policy has more than %d routes, counting each path once for each host", maxRoutes)
		}
		switch {
		case err != nil:
			shown, _, _ := strings.Cut(text, "?") // a query may hold a token
			c.fail(at.key("paths").item(i), "path %s: %v; %s", quote(shown), err, patternForm)
		case p.method != "" && len(out.Methods) > 0:
			c.fail(at.key("paths").item(i), "path %s names a method, and so does methods; keep one", quote(text))
		case p.method != "":
			l.methods = c.methods(at.key("paths"), []string{p.method})
		}
		if c.err != nil {
			break
		}
		for _, host := range hosts {
			r.add(host, p, l)
		}
	}
	return out
}

func (c *compiler) methods(at place, in []string) []string {
	var out []string
	for i, text := range in {
		method := strings.ToUpper(text)
		if !isWord(text) || strings.ContainsAny(text, "*|") || method == "ANY" || method == "ALL" {
			c.fail(at.item(i), "%s is not a method; expected a list such as [GET, POST], or no methods key to match all", quote(text))
		}
		out = append(out, method)
	}
	return asSet(out)
}

func (c *compiler) hosts(at place, in []string) []string {
	var out []string
	for i, text := range in {
		host := CleanHost(text)
		_, err := netip.ParseAddr(host)
		name := strings.TrimPrefix(host, "*.")
		named := isWord(name) && !strings.Contains(name, "*")
		if err != nil && !named || strings.ContainsAny(text, "/%") || len(host) > maxName {
			c.fail(at.item(i), "%s is not a host; expected an ASCII name with no scheme, such as api.example.com or *.example.com", quote(text))
		}
		out = append(out, host)
	}
	return asSet(out)
}
