package decide

import "github.com/gossiplimit/gossiplimit/node/internal/engine"

const labelReserved = 'r'

// reserve keeps a request out of the slots that are reserved for others.
//
// Requests in flight can all be given slots that they may use exactly if, for every
// set of reservations, those entitled to none of the set fit in the slots outside
// it (Hall's theorem). So each set has a counter of such requests. No request is
// tied to one slot, and nothing is read ahead of the charge, so there is no race.
func (ck *Check) reserve(pt *part) {
	main, barred := ck.charges[pt.first], pt.barred(ck.who.plan)
	// A plan with fewer slots than the limit has already leaves the rest alone.
	spare := max(0, pt.limit.tiers[0].Rule.Amount-pt.tier.Rule.Amount)
	for set := barred; set != 0; set = (set - 1) & barred {
		withheld := -spare
		for i := range pt.limit.NumReservations() {
			if set&(1<<i) != 0 {
				withheld += pt.limit.ReservedSlots(i)
			}
		}
		c := engine.Charge{Limit: main.Limit, Key: derived(main.Key, labelReserved, set), Cost: main.Cost, Mode: main.Mode}
		c.Withheld = max(0, withheld)
		ck.charges = append(ck.charges, c)
	}
}

// barred has a bit for each reservation that the request may not use.
func (pt *part) barred(plan string) (set byte) {
	for i := range pt.limit.NumReservations() {
		if !pt.limit.Entitled(i, pt.hit, plan) {
			set |= 1 << i
		}
	}
	return set
}
