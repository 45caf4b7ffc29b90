package sim

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node"
)

// tab is what a client has been charged under one limit, as a single node would have it.
// Where the documentation allows more than one usage, it gives the least and the most.
type tab struct {
	entries []*entry // oldest first
	// rules is those that have applied since it was last empty. A bucket may have drained
	// by any of them, and dropped what was beyond the smallest. A window may carry some
	// of that as debt.
	rules     []bucket.Rule
	overdrawn bool // it may have been past a limit since then
}

// entry is a charge of least to most.
type entry struct{ at, least, most int64 }

func (b *tab) note(rule bucket.Rule) {
	if !slices.Contains(b.rules, rule) {
		b.overdrawn = b.overdrawn || len(b.rules) > 0
		b.rules = append(b.rules, rule)
	}
}

func (b *tab) extremes() (slowest, fastest bucket.Rule) {
	byAmount := func(x, y bucket.Rule) int { return cmp.Compare(x.Amount, y.Amount) }
	return slices.MinFunc(b.rules, byAmount), slices.MaxFunc(b.rules, byAmount)
}

func (b *tab) usage(now, peers int64) (least, most int64) {
	slowest, fastest := b.extremes()
	low, high := oracle{rule: fastest}, oracle{rule: slowest}
	for _, e := range b.entries {
		if slowest.Algorithm == bucket.TokenBucket {
			low.level, low.last = min(low.drained(e.at)+float64(e.least), float64(slowest.Amount)), e.at
			high.level, high.last = high.drained(e.at)+float64(e.most), e.at
		} else {
			low.charges, high.charges = append(low.charges, dated{e.at, e.least}), append(high.charges, dated{e.at, e.most})
		}
	}
	// The nodes' clocks may be a tick apart.
	before, after := now-low.tick(), now+low.tick()
	least = min(low.usage(now, 0), low.usage(after, 0))
	most = max(high.usage(now, high.tick()), high.usage(max(before, high.last), high.tick()))
	if n := len(b.entries); slowest.Algorithm != bucket.TokenBucket && b.overdrawn && n > 0 && now-b.entries[n-1].at < 3*int64(slowest.Window) {
		most += max(fastest.Amount/10, peers)
	}
	return least, most
}

// emptied starts afresh under a rule. No later rule brings a bucket's old charges back.
func (b *tab) emptied(rule bucket.Rule) {
	b.rules, b.overdrawn = []bucket.Rule{rule}, false
	for _, e := range b.entries {
		e.least = 0
	}
	if rule.Algorithm == bucket.TokenBucket {
		b.entries = nil
	}
}

// recent reports whether the client has been charged in the last three syncs, which a
// bucket drains afresh under a new amount.
func (b *tab) recent(now int64) bool {
	n := len(b.entries)
	return n > 0 && time.Duration(now-b.entries[n-1].at) <= 3*node.DefaultSyncInterval
}

func (b *tab) charge(now, cost int64) *entry {
	b.entries = append(b.entries, &entry{now, cost, cost})
	return b.entries[len(b.entries)-1]
}

// refund lowers a charge as if it had been less from the start. A bucket may keep as
// much of the difference as has drained since.
func (b *tab) refund(now int64, e *entry, units int64) {
	if !slices.Contains(b.entries, e) {
		return // it has been reset
	}
	e.least, e.most = max(0, e.least-units), e.most-units
	_, fastest := b.extremes()
	if fastest.Algorithm != bucket.TokenBucket {
		return
	}
	drained := math.Ceil(float64(now-e.at+int64(time.Second)/10) * float64(fastest.Amount) / float64(fastest.Window))
	b.entries = append(b.entries, &entry{at: now, most: min(units, int64(drained)+1)})
	if len(b.rules) > 1 {
		for _, other := range b.entries {
			other.least = 0 // what is refunded may have been dropped already
		}
	}
}

// counted reports whether every node has heard of the client, and still keeps its key.
func (b *tab) counted(now int64) bool {
	return slices.ContainsFunc(b.entries, func(e *entry) bool {
		age := time.Duration(now - e.at)
		return e.least > 0 && age > 300*time.Millisecond && age < 600*time.Millisecond
	})
}

// file is a policy, as the model knows it.
type file struct {
	amounts [2]int64 // of the limits api and bulk, on the free plan
	renamed bool     // api has another name
}

// account is a client with a token.
type account struct {
	token     string
	pro       bool
	tabs      [2]tab
	overrides [2]grant
}

// grant is an override of one limit: a block if it has no amount.
type grant struct {
	id     string
	amount int64
	until  int64
}
