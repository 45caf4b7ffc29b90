package envoy

import (
	"sync"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
)

// The values of the entry charge, which says what a descriptor's hits are.
const (
	chargeIfAdmitted = "if_admitted" // a price, which a refused request does not pay
	chargeAlways     = "always"      // a report of what has been used
)

// budgets holds the names of the limits that Envoy has checked with 0 hits.
//
// The call at a stream's end looks like any other, and its answer is ignored. To drop
// its hits for not fitting would leave a budget that never runs out. To count every
// refused hit would starve a client that keeps sending, or everyone under a global
// limit. A check with 0 hits is the one sign that a limit's hits come afterwards.
type budgets struct{ names sync.Map }

// learn takes note of a descriptor that has 0 hits.
func (b *budgets) learn(p *compiled.Policy, d *descriptor) {
	if d.req.Cost != node.NoCost {
		return
	}
	for _, name := range limitsOf(p, &d.req) {
		b.names.LoadOrStore(name, true)
	}
}

// spent reports whether a descriptor's hits count even if the call is refused.
// One hit fails to fit only where nothing is left, so no budget needs it counted.
func (b *budgets) spent(p *compiled.Policy, d *descriptor) bool {
	if d.charge != "" || d.req.Cost <= 1 {
		return d.charge == chargeAlways && d.req.Cost > 0
	}
	for _, name := range limitsOf(p, &d.req) {
		if _, known := b.names.Load(name); !known {
			return false
		}
	}
	return true
}

func limitsOf(p *compiled.Policy, req *node.Request) (names []string) {
	if len(req.Limits) > 0 {
		return req.Limits
	}
	for _, hit := range p.Match(nil, req.Method, req.Host, req.Path).Hits {
		names = append(names, p.Limit(hit.Limit).Name())
	}
	return names
}
