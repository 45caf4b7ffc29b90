package decide

import (
	"maps"

	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// findPlans collects the plans that the policy gives a meaning to.
func (d *Decider) findPlans(previous *Decider) {
	d.plans = map[string]bool{d.policy.DefaultPlan(): true}
	hasRules := d.policy.UsesPriority()
	for i := range d.limits {
		hasRules = hasRules || d.limits[i].NumReservations() > 0
		for _, t := range d.limits[i].tiers {
			d.plans[t.Plan] = true
		}
	}
	if previous != nil && previous.policy == d.policy {
		maps.Copy(d.plans, previous.plans)
	} else if hasRules {
		d.findPlansOfRules()
	}
}

// findPlansOfRules reads the policy's text, since a compiled policy does not list
// the plans of its priorities and reservations.
func (d *Decider) findPlansOfRules() {
	p, err := policy.Parse(d.policy.Marshal())
	if err != nil {
		return // too large to parse again; at worst a plan is warned of needlessly
	}
	for _, rule := range p.Priorities {
		d.plans[rule.Plan] = true
	}
	for _, l := range p.Limits {
		for _, r := range l.Reserved {
			d.plans[r.Plan] = true
		}
	}
}

func (d *Decider) checkPlan(plan string) {
	if d.mistakes != nil && !d.plans[plan] {
		d.mistakes.Report(mistakes.UnknownPlan, plan,
			"a request has a plan that the policy does not name, and gets each limit's own terms; correct it, or list it under a limit's plans")
	}
}
