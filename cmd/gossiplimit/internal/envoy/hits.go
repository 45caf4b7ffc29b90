package envoy

import (
	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
)

// The values of the entry charge, which says what a descriptor's hits are.
const (
	chargeIfAdmitted = "if_admitted" // a price, which a refused request does not pay
	chargeAlways     = "always"      // a report of what has been used
)

// learn tells the cluster of the limits that a descriptor checks with 0 hits.
//
// The call at a stream's end looks like any other, may go to any node, and its answer is
// ignored. To drop its hits for not fitting would leave a budget that never runs out. To count
// every refused hit would starve a client that keeps sending, or everyone under a global
// limit. A check with 0 hits is the one sign that a limit's hits come afterwards.
func (s *service) learn(p *compiled.Policy, d *descriptor) {
	if d.req.Cost != node.NoCost {
		return
	}
	for _, name := range adapter.LimitNames(nil, p, &d.req) {
		if err := s.node.MarkPostpaid(name); err != nil {
			s.node.ReportMistake(unmarkedBudget, name, "hits at a stream's end may be dropped; send charge=always with them: "+err.Error())
		}
	}
}

// spent reports whether a descriptor's hits count even if the call is refused.
// One hit fails to fit only where nothing is left, so no budget needs it counted.
func (s *service) spent(p *compiled.Policy, d *descriptor) bool {
	if d.charge != "" || d.req.Cost <= 1 {
		return d.charge == chargeAlways && d.req.Cost > 0
	}
	for _, name := range adapter.LimitNames(nil, p, &d.req) {
		if !s.node.Postpaid(name) {
			return false
		}
	}
	return true
}
