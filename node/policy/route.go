package policy

import "slices"

// Route is what a policy says about a method, host and path. The zero Route
// stands for a request that has none.
type Route struct {
	// Hits holds the limits that apply, in the policy's order.
	Hits []Hit
	// Exempt is set if the path is exempt from every limit. Hits is then empty.
	Exempt bool

	// rule is 1 + the index of the first matching priority rule that names no
	// plan, and planRules has a bit for each matching one that does.
	rule      int
	planRules uint64
}

// Hit is a limit that applies to a route.
type Hit struct {
	// Limit is the index of the limit.
	Limit int

	cost     int64
	floor    int64 // the highest cost of the routes that the path may be another spelling of
	reserved uint64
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

// Match finds the limits that apply to a request, and puts them in buf, which
// may be nil. The path is as it was sent, still escaped. Given room in buf, a
// lower-case host and a clean path allocate nothing.
//
// Backends disagree on what a path such as /a/..%2fb means, and on whether /A/ is
// /a. A path meets the limits and the highest cost of every reading, and gains no
// exemption, reservation or priority from a doubtful one.
func (c *Compiled) Match(buf []Hit, method, host, path string) Route {
	var room [32]mark
	marks := c.routes.find(room[:0], method, host, path)
	if !slices.IsSorted(marks) {
		slices.Sort(marks)
	}

	var rule int
	var planRules uint64
	hits, open := buf[:0], -1
	for _, m := range marks {
		t := &c.routes.targets[m.target()]
		switch {
		case t.kind == targetExempt && m.sure():
			return Route{Hits: buf[:0], Exempt: true}
		case t.kind == targetPriority:
			rule, planRules = c.priorities.note(rule, planRules, int(t.value), m.sure())
		case t.kind == targetLimit && open != t.limit:
			// Setting the field in place saves a slow copy of the whole Hit.
			hits, open = append(hits, Hit{}), t.limit
			hits[len(hits)-1].Limit = t.limit
		case t.kind <= targetLimit || open != t.limit:
		case t.kind == targetLimitExempt && m.sure():
			hits, open = hits[:len(hits)-1], -1
		default:
			hits[len(hits)-1].note(t, m.sure())
		}
	}
	return Route{Hits: hits, rule: rule, planRules: planRules}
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

// Priority returns the class that the policy's Priorities give to a plan on a
// route. If it is unset, the highest Priority of the request's tiers applies.
func (c *Compiled) Priority(r Route, plan string) Priority {
	p := &c.priorities
	first := earlier(r.rule, p.byPlan[plan])
	for bit, i := range p.planRules {
		if r.planRules&(1<<bit) != 0 && p.rules[i].Plan == plan {
			first = earlier(first, i+1)
		}
	}
	if first == 0 {
		return 0
	}
	return p.rules[first-1].Priority
}

// earlier picks between two rule numbers that count from 1, where 0 is none.
func earlier(a, b int) int {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

type priorities struct {
	used  bool
	rules []PriorityRule
	// byPlan holds 1 + the index of a plan's first rule that has no match.
	byPlan map[string]int
	// planRules holds the indexes of the rules with both a plan and a match.
	planRules []int
}

func (p *priorities) note(first int, planRules uint64, i int, sure bool) (int, uint64) {
	switch rule := &p.rules[i]; {
	case !sure && rule.Priority != PriorityLow:
	case rule.Plan == "":
		first = earlier(first, i+1)
	default:
		planRules |= 1 << slices.Index(p.planRules, i)
	}
	return first, planRules
}
