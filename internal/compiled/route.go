package compiled

import (
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Route is what a policy says about a method, host and path. The zero Route
// stands for a request that has none.
type Route struct {
	// Hits holds the limits that apply, in the policy's order.
	Hits []Hit
	// Exempt is set if the path is exempt from every limit. Hits is then empty.
	Exempt bool

	priorities matchedRules
}

// Hit is a limit that applies to a route.
type Hit struct {
	// Limit is the index of the limit.
	Limit int

	// cost is that of the first route that surely matches, if priced is set.
	cost int64
	// floor is the highest cost of the routes that the path may be another spelling of.
	floor int64
	// reserved has a bit for each reservation whose route surely matches.
	reserved uint8
	priced   bool
}

// Cost returns what the request costs, given the Cost of the client's [Tier].
func (h Hit) Cost(tierCost int64) int64 {
	if h.priced {
		return max(h.cost, h.floor)
	}
	return max(tierCost, h.floor)
}

// A target is what a match in the policy stands for. Targets are numbered in the
// policy's order, and those of a limit follow it, so sorting groups them.
type target struct {
	kind  targetKind
	limit int
	// value is a cost, or the index of a reservation or a priority rule.
	value int64
}

type targetKind uint8

const (
	targetExempt targetKind = iota
	targetPriority
	targetLimit
	targetLimitExempt
	targetCost
	targetReserved
)

// routes holds every match in a policy.
type routes struct {
	router  routing.Router
	targets []target
	// everywhere is the answer for all requests, unless routed says that some match tells them apart.
	everywhere []Hit
	routed     bool
}

func newRoutes(p *policy.Policy) routes {
	r := routes{router: routing.Router{Exact: p.ExactPaths}}
	r.addIfSet(policy.Match{Paths: p.Exempt.Paths}, target{kind: targetExempt})
	for i, rule := range p.Priorities {
		r.addIfSet(rule.Match, target{kind: targetPriority, value: int64(i)})
	}
	for i := range p.Limits {
		l := &p.Limits[i]
		if l.Explicit {
			continue
		}
		r.everywhere = append(r.everywhere, Hit{Limit: i})
		r.add(l.Match, target{kind: targetLimit, limit: i})
		r.addIfSet(policy.Match{Paths: l.Exempt.Paths}, target{kind: targetLimitExempt, limit: i})
		for _, rc := range l.Costs {
			r.add(rc.Match, target{kind: targetCost, limit: i, value: rc.Cost})
		}
		for j, reservation := range l.Reserved {
			r.addIfSet(reservation.Match, target{kind: targetReserved, limit: i, value: int64(j)})
		}
	}
	return r
}

func (r *routes) addIfSet(m policy.Match, t target) {
	if !m.IsZero() {
		r.add(m, t)
	}
}

func (r *routes) add(m policy.Match, t target) {
	r.routed = r.routed || !m.IsZero()
	if len(m.Hosts) == 0 {
		m.Hosts = []string{""}
	}
	if len(m.Paths) == 0 {
		m.Paths = []string{"/"}
	}
	for _, pattern := range patternsOf(m.Paths) {
		for _, host := range m.Hosts {
			r.router.Add(host, m.Methods, pattern, len(r.targets))
		}
	}
	r.targets = append(r.targets, t)
}

// Match finds the limits that apply to a request, and puts them in buf, which
// may be nil. The path is as it was sent, still escaped. Given room in buf, a
// lower-case host and a clean path allocate nothing.
//
// A path meets the limits and the highest cost of every way to read it, and gains no
// exemption, reservation or priority from a match that is not sure.
func (c *Policy) Match(buf []Hit, method, host, path string) Route {
	if !c.routes.routed {
		return Route{Hits: append(buf[:0], c.routes.everywhere...)}
	}
	var room [16]routing.Mark
	var matched matchedRules
	hits := buf[:0]
	open := -1 // the limit of the last hit, while more of its targets may follow
	for _, m := range c.routes.router.Find(room[:0], method, host, path) {
		switch t := &c.routes.targets[m.Target()]; {
		case t.kind == targetLimit && t.limit != open:
			open = t.limit
			// Setting the field in place saves a slow copy of the whole Hit.
			hits = append(hits, Hit{})
			hits[len(hits)-1].Limit = open
		case t.kind == targetExempt && m.Sure():
			return Route{Hits: hits, Exempt: true}
		case t.kind == targetPriority:
			c.priorities.note(&matched, int(t.value), m.Sure())
		case t.kind <= targetLimit || t.limit != open:
			// A doubtful exemption, a repeat, or a part of a limit that does not apply.
		case t.kind == targetLimitExempt && m.Sure():
			open = -1
			hits = hits[:len(hits)-1]
		default:
			hits[len(hits)-1].note(t, m.Sure())
		}
	}
	return Route{Hits: hits, priorities: matched}
}

func (h *Hit) note(t *target, sure bool) {
	switch {
	case t.kind == targetCost && !sure:
		h.floor = max(h.floor, t.value)
	case t.kind == targetCost && !h.priced:
		h.cost, h.priced = t.value, true
	case t.kind == targetReserved && sure:
		h.reserved |= 1 << t.value
	}
}
