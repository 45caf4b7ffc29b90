package check

import (
	"maps"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// findPlans collects the plans that the policy gives a meaning to.
func (r *Rules) findPlans(previous *Rules) {
	r.plans = map[string]bool{r.policy.DefaultPlan(): true}
	hasRules := r.policy.UsesPriority()
	for i := range r.limits {
		hasRules = hasRules || r.limits[i].NumReservations() > 0
		for _, t := range r.limits[i].tiers {
			r.plans[t.Plan] = true
		}
	}
	if previous.policy == r.policy {
		maps.Copy(r.plans, previous.plans)
	} else if hasRules {
		r.findPlansOfRules()
	}
}

// findPlansOfRules reads the policy's text, since a compiled policy does not list
// the plans of its priorities and reservations.
func (r *Rules) findPlansOfRules() {
	p, err := policy.Parse(r.policy.Marshal())
	if err != nil {
		return // too large to parse again; at worst a plan is warned of needlessly
	}
	for _, rule := range p.Priorities {
		r.plans[rule.Plan] = true
	}
	for _, l := range p.Limits {
		for _, res := range l.Reserved {
			r.plans[res.Plan] = true
		}
	}
}
