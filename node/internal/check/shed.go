package check

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// A global limit sheds in three ways. Each class but the top one stops short of
// the limit. While higher classes are busy, a lower one is also held to an even
// pace, since what it took early in a window would be missing later. And while a
// class is overloaded, its clients stop the sooner the more they have had.
const (
	// headroomStep is the part of the limit that each class keeps from the next lower.
	headroomStep = 0.05
	// paceRate is the pace, as a part of the limit's rate.
	paceRate = 0.9
	// paceStep is how far the lowest class may run ahead of the pace, as a part of
	// the limit, and how much further each class above it.
	paceStep = 0.02
	// paceDebt caps the lead that is remembered, so that shedding ends soon after
	// an overload does.
	paceDebt = 0.15
	// bucketStep is paceStep for a bucket, which sets its own pace.
	bucketStep = 0.25

	// The recent tallies span 1/recentParts of the window, but long enough to hear
	// from peers.
	recentParts    = 8
	shortestRecent = 250 * time.Millisecond
	// fewRequests say nothing of a rate.
	fewRequests = 3

	classes = policy.PriorityCritical + 1
)

// shedder is what a global limit needs to rank its requests.
type shedder struct {
	engine *engine.Engine
	rule   bucket.Rule
	// pace is a bucket that the requests of every class fill. Only windows have one.
	pace    *store.Limit
	paceKey store.Key
	// The clients' tallies have room of their own in the table, as strangers can
	// make up their keys.
	ofClass, ofClient tallies
	keys              [classes]tallyKeys
	// refusedAt is when this node last refused a request of each class.
	refusedAt [classes]atomic.Int64
}

// tallies count what has been admitted: in the limit's whole window, or in flight,
// and recently.
type tallies struct{ whole, recent *store.Limit }

type tallyKeys struct{ whole, recent store.Key }

// usage is a reading of tallies.
type usage struct{ whole, recent float64 }

func newShedder(l *Limit, rule bucket.Rule) (s *shedder, err error) {
	e := l.rules.cfg.Engine
	limit := func(name string, r bucket.Rule) *store.Limit {
		made, failure := e.Limit(store.LimitSpec{Name: name, Rule: r, Known: name == l.name})
		err = cmp.Or(err, failure)
		return made
	}
	// A tally never refuses.
	whole := rule
	whole.Amount = math.MaxInt64 / 4
	whole.Burst = 0
	if rule.Algorithm != bucket.FixedWindow && rule.Algorithm != bucket.Concurrency {
		whole.Algorithm = bucket.SlidingWindow
	}
	recent := bucket.Rule{Amount: whole.Amount, Window: max(shortestRecent, (rule.Window / recentParts).Truncate(time.Millisecond))}

	key := l.salts[KindGlobal]
	clients := l.name + "\x00clients"
	s = &shedder{
		engine:   e,
		rule:     rule,
		paceKey:  Derived(key, labelPace),
		ofClass:  tallies{limit(l.name, whole), limit(l.name, recent)},
		ofClient: tallies{limit(clients, whole), limit(clients, recent)},
	}
	for class := range classes {
		s.keys[class] = tallyKeys{Derived(key, labelWhole, byte(class)), Derived(key, labelRecent, byte(class))}
	}
	if rule.Algorithm <= bucket.FixedWindow {
		s.pace = limit(l.name, bucket.Rule{
			Algorithm: bucket.TokenBucket, Amount: max(1, portion(rule.Amount, paceRate)), Burst: rule.Amount, Window: rule.Window,
		})
	}
	return s, err
}

// shareShedder gives every plan the shedder of the one with the highest rate, since
// they all fill one counter.
func shareShedder(tiers []tier) {
	var widest *shedder
	for _, t := range tiers {
		if t.shedder != nil && (widest == nil || perNanosecond(t.Rule) > perNanosecond(widest.rule)) {
			widest = t.shedder
		}
	}
	for i := range tiers {
		if tiers[i].shedder != nil {
			tiers[i].shedder = widest
		}
	}
}

func perNanosecond(r bucket.Rule) float64 { return float64(r.Amount) / float64(r.Window) }

// portion returns a fraction of n, rounded, and never more than n.
func portion(n int64, fraction float64) int64 {
	if part := math.Round(float64(n) * fraction); part < float64(n) {
		return int64(part)
	}
	return n
}

// topClass is the highest class, which is never shed.
func (r *Rules) topClass() policy.Priority { return cmp.Or(r.top, policy.PriorityCritical) }

// rank gives a request's class to those of its parts that shed. That is the one that the
// request has given, or its route's and plan's, or the highest of its terms'.
func (s *Sender) rank(parts []Part, given policy.Priority, route *compiled.Route) {
	class := given
	if class == 0 {
		class = s.rules.policy.Priority(*route, s.Plan)
	}
	if class == 0 {
		for i := range parts {
			class = max(class, parts[i].priority)
		}
	}
	top := s.rules.topClass()
	class = min(cmp.Or(class, policy.PriorityNormal), top)
	for i := range parts {
		if pt := &parts[i]; pt.shedder != nil {
			pt.class = class
			pt.sheds = class < top
		}
	}
}

// shed narrows what a part may use of its limit, and tallies the request.
func (ck *Check) shed(pt *Part) {
	s, now := pt.shedder, ck.Began()
	client := ck.Sender.AsClient().Digest
	ofClass := s.keys[pt.class]
	ofClient := tallyKeys{xor(ofClass.whole, client), xor(ofClass.recent, client)}
	all := s.read(now, s.ofClass, ofClass)
	own := s.read(now, s.ofClient, ofClient)

	main := &ck.charges[pt.first]
	capacity := main.Limit.Capacity()
	available := capacity - main.Withheld // less than the capacity in a partition
	ceiling, paced := s.ceiling(now, pt, available)
	if s.overloaded(now, pt.class, all) {
		ceiling -= s.forOthers(ceiling, all, own)
	}
	// Whatever its class, a request can pass while the limit is wholly unused.
	main.Withheld = capacity - max(ceiling, min(pt.cost, available))

	if s.pace != nil {
		pace := store.Charge{Limit: s.pace, Key: s.paceKey, Cost: pt.cost, Mode: store.Shadow}
		lead := paceDebt
		if paced && pt.cost <= s.rule.Amount {
			pace.Mode = main.Mode
			lead = paceStep * (float64(pt.class) - 0.75*weight(all, own))
			pt.tallies++ // so the pace has a say
		}
		pace.Withheld = max(0, s.rule.Amount-portion(s.rule.Amount, lead)-min(pt.cost, s.rule.Amount))
		*ck.addCharge() = pace
	}
	ck.tally(s.ofClass, ofClass, pt.cost)
	ck.tally(s.ofClient, ofClient, pt.cost)
}

func (ck *Check) tally(t tallies, keys tallyKeys, cost int64) {
	*ck.addCharge() = store.Charge{Limit: t.whole, Key: keys.whole, Cost: cost, Mode: store.Tally}
	*ck.addCharge() = store.Charge{Limit: t.recent, Key: keys.recent, Cost: cost, Mode: store.Tally}
}

// ceiling returns how much of what is available a part's class may use, and whether it is
// held to the pace.
func (s *shedder) ceiling(now int64, pt *Part, available int64) (ceiling int64, paced bool) {
	if !pt.sheds {
		return available, false
	}
	top := pt.Limit.rules.topClass()
	headroom := headroomStep * float64(policy.PriorityCritical-pt.class)
	ceiling = available - max(1, portion(available, headroom))
	if s.rule.Algorithm == bucket.Concurrency {
		return ceiling - s.heldAbove(now, pt.class, top)/2, false // room for their ups and downs
	}
	paced = s.busyAbove(now, pt.class, top, headroom, pt.cost)
	if paced && s.pace == nil {
		ceiling = min(ceiling, portion(available, bucketStep*float64(pt.class)))
	}
	return ceiling, paced
}

func (s *shedder) read(now int64, t tallies, keys tallyKeys) usage {
	whole, _ := s.engine.Usage(now, t.whole, keys.whole)
	recent, _ := s.engine.Usage(now, t.recent, keys.recent)
	return usage{float64(whole), float64(recent)}
}

// busyAbove reports whether the classes above one may need more than its headroom.
func (s *shedder) busyAbove(now int64, class, top policy.Priority, headroom float64, cost int64) bool {
	var sum usage
	room := headroom * float64(s.rule.Amount)
	few := fewRequests * float64(max(1, cost))
	soon := room / recentParts
	if s.rule.Window < recentParts*shortestRecent {
		soon /= 2 // much of so short a window passes before the peers are heard
	}
	for above := top; above > class; above-- {
		u := s.read(now, s.ofClass, s.keys[above])
		sum = usage{sum.whole + u.whole, sum.recent + u.recent}
		if sum.recent >= max(few, soon) || sum.whole >= max(few, room/2) {
			return true
		}
	}
	return false
}

// heldAbove returns how many slots the classes above one hold.
func (s *shedder) heldAbove(now int64, class, top policy.Priority) (held int64) {
	for above := top; above > class; above-- {
		n, _ := s.engine.Usage(now, s.ofClass.whole, s.keys[above].whole)
		held += n
	}
	return held
}

func (s *shedder) noteRefusal(class policy.Priority, now int64) { s.refusedAt[class].Store(now) }

// overloaded reports whether a class has lately been refused, or is on course for
// well over the limit.
func (s *shedder) overloaded(now int64, class policy.Priority, all usage) bool {
	at := s.refusedAt[class].Load()
	if at != 0 && now-at < int64(max(s.rule.Window, time.Second)) {
		return true
	}
	return s.pace != nil && s.projected(all.recent) > 1.5*float64(s.rule.Amount)
}

// projected is what a recent tally comes to in a whole window.
func (s *shedder) projected(recent float64) float64 {
	return recent * float64(s.rule.Window) / float64(s.ofClass.recent.Rule().Window)
}

// weight is near 1 for a client that has had most of what its class has, and near
// 0 for a light one. It is 0 for a client that is alone.
func weight(all, own usage) float64 {
	if own.whole >= all.whole {
		return 0
	}
	return math.Sqrt(own.whole / all.whole)
}

// forOthers returns how much of an overloaded class's ceiling a client must leave
// to the rest of the class.
func (s *shedder) forOthers(ceiling int64, all, own usage) int64 {
	others := usage{max(0, all.whole-own.whole), max(0, all.recent-own.recent)}
	need := max(1, 2*headroomStep*float64(ceiling))
	switch {
	case others == usage{}:
		return 0
	case s.pace != nil:
		need = min(others.whole, need/2) + max(0, 1.25*s.projected(others.recent)-others.whole)
	case s.rule.Algorithm != bucket.Concurrency:
		// A bucket refills as fast however little of it may be used.
		return portion(ceiling, weight(all, own)/2)
	}
	return int64(min(need, own.whole/2))
}
