package decide

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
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

	labelPace, labelWhole, labelRecent = 'p', 'w', 'n'
	classes                            = policy.PriorityCritical + 1
)

// shedder is what a global limit needs to rank its requests.
type shedder struct {
	rule bucket.Rule
	// pace is a bucket that the requests of every class fill. Only windows have one.
	pace    *engine.Limit
	paceKey engine.Key
	// The clients' tallies have room of their own in the table, as strangers can
	// make up their keys.
	ofClass, ofClient tallies
	keys              [classes]tallyKeys
	// refusedAt is when this node last refused a request of each class.
	refusedAt [classes]atomic.Int64
}

// tallies count what has been admitted: in the limit's whole window, or in flight,
// and recently.
type tallies struct{ whole, recent *engine.Limit }

type tallyKeys struct{ whole, recent engine.Key }

// usage is a reading of tallies.
type usage struct{ whole, recent float64 }

func (d *Decider) newShedder(l *limit, rule bucket.Rule) (s *shedder, err error) {
	limit := func(name string, r bucket.Rule) *engine.Limit {
		made, failure := d.engine.Limit(engine.LimitSpec{Name: name, Rule: r, Known: name == l.name})
		err = cmp.Or(err, failure)
		return made
	}
	whole := rule
	whole.Amount, whole.Burst = math.MaxInt64/4, 0
	if rule.Algorithm != bucket.FixedWindow && rule.Algorithm != bucket.Concurrency {
		whole.Algorithm = bucket.SlidingWindow
	}
	recent := bucket.Rule{Amount: whole.Amount, Window: max(shortestRecent, (rule.Window / recentParts).Truncate(time.Millisecond))}
	key, clients := l.key(&Subject{}), l.name+"\x00clients"
	s = &shedder{
		rule: rule, paceKey: derived(key, labelPace),
		ofClass:  tallies{limit(l.name, whole), limit(l.name, recent)},
		ofClient: tallies{limit(clients, whole), limit(clients, recent)},
	}
	for class := range classes {
		s.keys[class] = tallyKeys{derived(key, labelWhole, byte(class)), derived(key, labelRecent, byte(class))}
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

// classOf returns a request's class, or 0 if neither it nor the policy uses any.
func (d *Decider) classOf(req *Request, ck *Check, parts []part) policy.Priority {
	if req.Priority != 0 || d.top == 0 {
		return min(req.Priority, policy.PriorityCritical)
	}
	var route compiled.Route
	if len(req.Limits) == 0 {
		route = ck.route
	}
	class := d.policy.Priority(route, ck.who.plan)
	if class == 0 {
		for i := range parts {
			class = max(class, parts[i].tier.Priority)
		}
	}
	return cmp.Or(class, policy.PriorityNormal)
}

// clientOf returns whom a limit by client would count.
func (d *Decider) clientOf(w *who) Subject {
	switch {
	case w.key != "":
		return subjectOf(KindClient, policy.DigestToken(w.key))
	case w.client != "":
		return d.nameOf(w)
	case w.verified:
		return subjectOf(KindToken, w.token)
	}
	return d.addressOf(w)
}

// shed narrows what a part may use of its limit, and tallies the request.
func (d *Decider) shed(ck *Check, pt *part, class policy.Priority) {
	s, main, top := pt.tier.shedder, &ck.charges[pt.first], cmp.Or(d.top, policy.PriorityCritical)
	class = min(class, top)
	pt.class, pt.sheds = class, class < top

	client := d.clientOf(&ck.who).Digest
	ofClass, ofClient := s.keys[class], tallyKeys{xor(s.keys[class].whole, client), xor(s.keys[class].recent, client)}
	all, own := d.read(ck.now, s.ofClass, ofClass), d.read(ck.now, s.ofClient, ofClient)
	capacity, cost, mode := main.Limit.Capacity(), main.Cost, main.Mode
	available := capacity - main.Withheld // less than the capacity in a partition

	ceiling, paced := available, false
	if pt.sheds {
		headroom := headroomStep * float64(policy.PriorityCritical-class)
		ceiling -= max(1, portion(available, headroom))
		if s.rule.Algorithm == bucket.Concurrency {
			ceiling -= d.heldAbove(ck.now, s, class, top) / 2 // room for their ups and downs
		} else {
			paced = d.busyAbove(ck.now, s, class, top, headroom, cost)
		}
	}
	if paced && s.pace == nil {
		ceiling = min(ceiling, portion(available, bucketStep*float64(class)))
	}
	if s.overloaded(ck.now, class, all) {
		ceiling -= s.forOthers(ceiling, all, own)
	}
	// Whatever its class, a request can pass while the limit is wholly unused.
	main.Withheld = capacity - max(ceiling, min(cost, available))

	if s.pace != nil {
		c, lead := engine.Charge{Limit: s.pace, Key: s.paceKey, Cost: cost, Mode: engine.Shadow}, paceDebt
		if paced && cost <= s.rule.Amount {
			c.Mode, lead = mode, paceStep*(float64(class)-0.75*weight(all, own))
			pt.tallies++
		}
		c.Withheld = max(0, s.rule.Amount-portion(s.rule.Amount, lead)-min(cost, s.rule.Amount))
		ck.charges = append(ck.charges, c)
	}
	ck.charges = append(ck.charges,
		engine.Charge{Limit: s.ofClass.whole, Key: ofClass.whole, Cost: cost, Mode: engine.Tally},
		engine.Charge{Limit: s.ofClass.recent, Key: ofClass.recent, Cost: cost, Mode: engine.Tally},
		engine.Charge{Limit: s.ofClient.whole, Key: ofClient.whole, Cost: cost, Mode: engine.Tally},
		engine.Charge{Limit: s.ofClient.recent, Key: ofClient.recent, Cost: cost, Mode: engine.Tally})
}

func (d *Decider) read(now int64, t tallies, keys tallyKeys) usage {
	whole, _ := d.engine.Usage(now, t.whole, keys.whole)
	recent, _ := d.engine.Usage(now, t.recent, keys.recent)
	return usage{float64(whole), float64(recent)}
}

// busyAbove reports whether the classes above one may need more than its headroom.
func (d *Decider) busyAbove(now int64, s *shedder, class, top policy.Priority, headroom float64, cost int64) bool {
	var sum usage
	room, few := headroom*float64(s.rule.Amount), fewRequests*float64(max(1, cost))
	soon := room / recentParts
	if s.rule.Window < recentParts*shortestRecent {
		soon /= 2 // much of so short a window passes before the peers are heard
	}
	for above := top; above > class; above-- {
		u := d.read(now, s.ofClass, s.keys[above])
		sum = usage{sum.whole + u.whole, sum.recent + u.recent}
		if sum.recent >= max(few, soon) || sum.whole >= max(few, room/2) {
			return true
		}
	}
	return false
}

// heldAbove returns how many slots the classes above one hold.
func (d *Decider) heldAbove(now int64, s *shedder, class, top policy.Priority) (held int64) {
	for above := top; above > class; above-- {
		n, _ := d.engine.Usage(now, s.ofClass.whole, s.keys[above].whole)
		held += n
	}
	return held
}

func (s *shedder) noteRefusal(class policy.Priority, now int64) { s.refusedAt[class].Store(now) }

// overloaded reports whether a class has lately been refused, or is on course for
// well over the limit.
func (s *shedder) overloaded(now int64, class policy.Priority, all usage) bool {
	at := s.refusedAt[class].Load()
	return at != 0 && now-at < int64(max(s.rule.Window, time.Second)) ||
		s.pace != nil && s.projected(all.recent) > 1.5*float64(s.rule.Amount)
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
