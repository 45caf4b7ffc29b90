package compiled

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/netrange"
	"github.com/gossiplimit/gossiplimit/internal/wording"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// busyRate is the rate a second from which a round trip for each request is a burden.
const busyRate = 100

// Warnings returns what is valid but probably not meant, a sentence each. It sees the
// policy alone, so it is silent on whatever a plan source or the application may make right.
func (c *Policy) Warnings() []string {
	all := c.planWarnings()
	for _, p := range c.proxies {
		if p.Bits() == 0 {
			all = append(all, fmt.Sprintf("trusted_proxies holds %s, so any caller can choose its own address; list only your proxies", p))
		}
	}
	if len(c.proxies) == 0 && c.Clients.AddressHeader != policy.DefaultAddressHeader {
		all = append(all, "address_header has no effect without trusted_proxies")
	}
	all = append(all, c.exemptWarnings(c.source.Exempt)...)
	if !c.CallSiteLimits && !slices.ContainsFunc(c.Limits, (*Limit).refuses) {
		all = append(all, "every limit is a shadow or unlimited, so nothing is ever refused")
	}
	if c.TopPriority != 0 && !slices.ContainsFunc(c.Limits, func(l *Limit) bool { return l.By == policy.ByGlobal }) {
		all = append(all, "priorities decide who is shed as a shared limit fills, and no limit is by: global")
	}
	guarded := c.guardedRoutes()
	servesRoutes := slices.ContainsFunc(c.Limits, func(l *Limit) bool { return !l.Explicit && !l.pacesEverything() })
	for _, l := range c.Limits {
		keys := c.keyWarnings(l, guarded[everyRoute] || guarded[l.routes()])
		for _, w := range slices.Concat(keys, l.termsWarnings(), l.routeWarnings(servesRoutes), l.loginWarnings(), c.exemptWarnings(l.Exempt)) {
			all = append(all, "limit "+wording.Quote(l.Name)+": "+w)
		}
	}
	return all
}

func (l *Limit) refuses() bool {
	return !l.Shadow && slices.ContainsFunc(l.Tiers, func(t Tier) bool { return !t.Unlimited })
}

func (c *Policy) planWarnings() (all []string) {
	assigned := map[string]bool{"": true, c.Clients.DefaultPlan: true}
	for _, a := range c.accounts {
		assigned[a.Plan] = true
	}
	for _, plan := range sortedKeys(assigned) {
		if !c.NamesPlan(plan) {
			all = append(all, fmt.Sprintf("no limit names plan %s, so its clients get the default terms", wording.Quote(plan)))
		}
	}
	return all
}

func (c *Policy) keyWarnings(l *Limit, guarded bool) (all []string) {
	if l.Dimensions[0].Kind == DimensionToken && c.overridesAName(l) {
		all = append(all, "under by: token an override names a token, so one that has a client's name does not apply to that client; use by: client, or a plan")
	}
	for _, d := range l.Dimensions {
		// A login may take the account from elsewhere, such as a form, and ignore this value.
		besideThePoint := d.Kind == DimensionQuery || d.Kind == DimensionCookie || d.Kind == DimensionHeader
		switch {
		case besideThePoint && l.WatchesStatus():
			all = append(all, fmt.Sprintf("a guesser can vary %s and still try one account; count by ip, or by an attr that the application sets", wording.Quote(d.String())))
		case guarded:
		case d.Kind == DimensionToken:
			all = append(all, "by: token counts an unverified token, so each made-up token earns a fresh allowance; use by: client, or add a limit by ip")
		case d.Kind >= DimensionHost && d.Kind != DimensionAttr:
			all = append(all, fmt.Sprintf("the caller chooses %s, so each made-up value earns a fresh allowance; add a limit by ip or by client", wording.Quote(d.String())))
		}
	}
	return all
}

// overridesAName reports whether one of a limit's overridden tokens is the name of a client.
func (c *Policy) overridesAName(l *Limit) bool {
	if len(l.digests) == 0 {
		return false
	}
	for _, a := range c.accounts {
		if _, found := l.digests[policy.DigestToken(a.Client)]; found {
			return true
		}
	}
	return false
}

// everyRoute is the routes of a limit that has no match.
const everyRoute = "[] [] []"

// routes returns the limit's match as text, by which to compare it.
func (l *Limit) routes() string {
	m := &l.Match
	return fmt.Sprintf("%q %q %q", m.Methods, m.Hosts, m.Paths)
}

// guardedRoutes returns the routes on which some limit bounds a caller who makes up values.
func (c *Policy) guardedRoutes() map[string]bool {
	guarded := map[string]bool{}
	for _, l := range c.Limits {
		if (l.By == policy.ByIP || l.By == policy.ByClient) && !l.Explicit && l.refuses() && l.Algorithm != bucket.Concurrency {
			guarded[l.routes()] = true
		}
	}
	return guarded
}

func (l *Limit) loginWarnings() (all []string) {
	byCaller := !slices.ContainsFunc(l.Dimensions, func(d Dimension) bool { return d.Kind > DimensionHost || d.Kind == DimensionToken })
	if len(l.ResetStatus) > 0 && byCaller {
		all = append(all, "reset_status lets a caller clear its count by logging in to an account of its own; count by the account that is tried, too")
	}
	bans := l.Ban.For > 0
	if bans && l.By == policy.ByGlobal {
		all = append(all, "a ban on a global limit shuts out everyone")
	}
	if window := l.Tiers[0].Rule.Window; bans && l.Ban.UpTo < window {
		all = append(all, fmt.Sprintf("the count starts afresh after a ban, and the longest, %v, is shorter than the window of %v, so the ban lets more through; raise up_to", l.Ban.UpTo, window))
	}
	return all
}

func (l *Limit) termsWarnings() (all []string) {
	base := l.Tiers[0]
	if strings.TrimSpace(l.Name) != l.Name {
		all = append(all, "the space at either end is part of the name, so a request or a command that names the limit needs it too")
	}
	if l.Strict && l.By == policy.ByGlobal && !base.Unlimited && float64(base.Rule.Amount) >= busyRate*base.Rule.Window.Seconds() {
		all = append(all, "strict makes every request of this busy global limit wait for one node, its home; keep it for small limits")
	}
	if len(l.NotifyAt) > 0 && l.Algorithm != bucket.FixedWindow {
		all = append(all, "usage falls and rises again under "+l.Algorithm.String()+", so notify_at may fire often; for a budget, use algorithm: fixed-window")
	}
	var dearest, reserved int64
	for _, rc := range l.Costs {
		dearest = max(dearest, rc.Cost)
	}
	for _, r := range l.Reserved {
		reserved += r.Slots
	}
	for _, t := range l.Tiers {
		if t.Unlimited || t.Rule.Amount == 0 {
			continue
		}
		size := t.Rule.Capacity()
		if cost := max(dearest, t.Cost); cost > size {
			all = append(all, fmt.Sprintf("a cost of %d can never be admitted, as %s at most %d at once", cost, t.allows(), size))
		}
		if reserved >= size {
			all = append(all, fmt.Sprintf("%d slots are reserved and %s %d, which leaves none for other requests", reserved, t.allows(), size))
		}
		if l.Algorithm == bucket.LeakyBucket && size == 1 && l.Queue != policy.NoSlots && l.MaxDelay > 0 {
			all = append(all, fmt.Sprintf("nothing can queue, as %s less than one request in the max_delay of %v", t.allows(), l.MaxDelay))
		}
	}
	return all
}

func (t Tier) allows() string {
	switch {
	case t.Plan != "":
		return "plan " + wording.Quote(t.Plan) + " allows"
	case t.Override != "":
		return "an override allows"
	}
	return "the limit allows"
}

// pacesEverything reports whether the limit looks like one for outbound calls, and yet meets every request.
func (l *Limit) pacesEverything() bool {
	return l.Algorithm == bucket.LeakyBucket && l.By == policy.ByGlobal && !l.Explicit && l.routes() == everyRoute
}

func (l *Limit) routeWarnings(servesRoutes bool) (all []string) {
	if servesRoutes && l.pacesEverything() {
		all = append(all, "it queues every inbound request; if it is for outbound calls, set explicit: true, and otherwise match: {path: /}")
	}
	if l.Explicit && len(l.Costs)+len(l.Exempt.Paths) > 0 {
		all = append(all, "costs and exempt paths do nothing on an explicit limit, since no route leads to it")
	}
	known := strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY")
	methods := slices.Clone(l.Match.Methods)
	for _, rc := range l.Costs {
		methods = append(methods, rc.Match.Methods...)
	}
	slices.Sort(methods)
	for _, m := range slices.Compact(methods) {
		if !slices.Contains(known, m) {
			all = append(all, fmt.Sprintf("%s is an unusual method; %s", wording.Quote(m), wording.Choices(m, known)))
		}
	}
	return all
}

func (c *Policy) exemptWarnings(e policy.Exempt) (all []string) {
	if slices.Contains(e.Paths, "/") {
		all = append(all, `the exempt path "/" matches every path; write "/{$}" for the root alone`)
	}
	for _, p := range netrange.NewSet(e.Addresses) {
		if p.Bits() == 0 {
			all = append(all, fmt.Sprintf("the exempt range %s holds every address", p))
		}
	}
	unknown := map[string]bool{}
	for _, name := range e.Clients {
		if _, isDigest := parseDigest(name); !isDigest {
			unknown[name] = true
		}
	}
	if len(unknown) > 0 {
		for _, a := range c.accounts {
			delete(unknown, a.Client)
		}
	}
	if len(unknown) > 0 && len(c.accounts) > 0 {
		all = append(all, "an exempt client owns no listed token, so only a plan source or the application can name it; if it is a token, write it as sha256:<hex>")
	}
	return all
}
