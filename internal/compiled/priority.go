package compiled

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// priorities holds a policy's priority rules, which are numbered from 1 so that 0 is none.
type priorities struct {
	rules []policy.PriorityRule
	// byPlan holds the number of a plan's first rule that has no match.
	byPlan map[string]int
	// planRules holds the indexes of the rules with both a plan and a match: at most 64.
	planRules []int
}

// matchedRules is the priority rules that a route has matched, before its plan is known.
type matchedRules struct {
	// first is the number of the first that names no plan.
	first int
	// planRules has a bit for each that does, by its place in priorities.planRules.
	planRules uint64
}

func newPriorities(rules []policy.PriorityRule) priorities {
	p := priorities{rules: rules, byPlan: map[string]int{}}
	for i, rule := range rules {
		if rule.Match.IsZero() {
			p.byPlan[rule.Plan] = earlier(p.byPlan[rule.Plan], i+1)
		} else if rule.Plan != "" {
			p.planRules = append(p.planRules, i)
		}
	}
	return p
}

// note records that a route matches rule i.
func (p *priorities) note(m *matchedRules, i int, sure bool) {
	switch rule := &p.rules[i]; {
	case !sure && rule.Priority != policy.PriorityLow:
		// An odd spelling must gain nothing.
	case rule.Plan == "":
		m.first = earlier(m.first, i+1)
	default:
		m.planRules |= 1 << slices.Index(p.planRules, i)
	}
}

// Priority returns the class that the policy's Priorities give to a plan on a
// route. If it is unset, the highest Priority of the request's tiers applies.
func (c *Policy) Priority(r Route, plan string) policy.Priority {
	p := &c.priorities
	first := earlier(r.priorities.first, p.byPlan[plan])
	for bit, i := range p.planRules {
		if r.priorities.planRules&(1<<bit) != 0 && p.rules[i].Plan == plan {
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
