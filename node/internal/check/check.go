package check

import (
	"context"
	"errors"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// Check is one decision in the making. It comes from a [Room], and may be begun again.
//
// The compiler keeps a Room on the stack only while no pointer that lies in a Check itself
// reaches the heap. So all else lies in the Room, and the slices grow by addPart and
// addCharge, never by append.
type Check struct {
	// Sender is that of the latest request. It is known only if there are Parts.
	Sender *Sender
	// Parts has the limits that apply, in the order of their requests.
	Parts   []Part
	charges []store.Charge
	progress
}

// progress is how far a check has come.
type progress struct {
	requests int32
	dry      bool // it counts no decision
	spent    bool // its cost has been spent already, so nothing refuses it
	final    bool // its caller has no way to finish it
	missed   bool // it has been counted as going without a lookup
	refused  bool // a part refuses it whatever has been counted
	paced    bool // it is charged to a leaky bucket
	bans     bool // it is charged to a limit that bans
	marked   bool // it is charged to a limit with marks
	decided  bool // the charges have verdicts
	late     bool // it was admitted, and withdrawn
	refusing bool // End has found a part that refuses, or would have
	sampled  bool // End has picked it for the sample
	// noise differs from check to check, even on a clock that stands still.
	noise uint64
}

const (
	// mostCharges is what one limit of rate needs: itself, its pace and four tallies.
	mostCharges = 6
	// usualHits is more limits than a route usually matches.
	usualHits = 8
)

// Room is the memory of a check, for the caller to keep on its stack. A check of more
// limits than it holds allocates.
type Room struct {
	sender  Sender
	parts   [4]Part
	charges [3 + mostCharges]store.Charge
}

// Check returns a check that lives in the room. It is inlined, and so allocates nothing.
func (r *Room) Check() *Check {
	return &Check{Sender: &r.sender, Parts: r.parts[:0], charges: r.charges[:0]}
}

// SmallRoom is a Room for one limit that does not shed. It takes less time to clear.
type SmallRoom struct {
	sender  Sender
	parts   [1]Part
	charges [2]store.Charge // the limit, and its budget or its fraction in a partition
}

// Check is that of a Room.
func (r *SmallRoom) Check() *Check {
	return &Check{Sender: &r.sender, Parts: r.parts[:0], charges: r.charges[:0]}
}

func (ck *Check) addPart(l *Limit) *Part {
	n := len(ck.Parts)
	if n == cap(ck.Parts) {
		ck.Parts = grown(ck.Parts)
	}
	ck.Parts = ck.Parts[:n+1]
	pt := &ck.Parts[n]
	*pt = Part{}
	pt.Limit = l
	pt.request = ck.requests
	return pt
}

func (ck *Check) addCharge() *store.Charge {
	n := len(ck.charges)
	if n == cap(ck.charges) {
		ck.charges = grown(ck.charges)
	}
	ck.charges = ck.charges[:n+1]
	ck.charges[n] = store.Charge{}
	return &ck.charges[n]
}

// grown returns a copy with more room.
func grown[T Part | store.Charge](full []T) []T {
	more := make([]T, len(full), 4*len(full))
	copy(more, full)
	return more
}

// Begin empties the check, for a decision by some rules.
func (ck *Check) Begin(rules *Rules, now int64) {
	ck.Sender.rules = rules
	ck.Sender.now = now
	ck.Sender.lookedUp = false
	ck.Parts = ck.Parts[:0]
	ck.charges = ck.charges[:0]
	ck.progress = progress{}
}

// BeginDry is Begin for a check that will not be submitted, and counts no decision.
func (ck *Check) BeginDry(rules *Rules, now int64) {
	ck.Begin(rules, now)
	ck.dry = true
}

// BeginSpent is BeginDry for a cost that is to be counted or given back, even if its client
// is blocked or banned by now.
func (ck *Check) BeginSpent(rules *Rules, now int64) {
	ck.BeginDry(rules, now)
	ck.spent = true
}

// Repeat says that from now on the check is begun again for the same request, whose mistakes
// have been counted.
func (ck *Check) Repeat() { ck.Sender.reported = true }

// Began returns the now of Begin.
func (ck *Check) Began() int64 { return ck.Sender.now }

// Rules returns those of Begin.
func (ck *Check) Rules() *Rules { return ck.Sender.rules }

// Add gives the check its requests. Several stand or fall together, and a counter that more
// than one reaches is charged once, at the highest of their costs.
//
// The context bounds only the lookup of an account. An error is the caller's mistake.
func (ck *Check) Add(ctx context.Context, reqs ...api.Request) error {
	var hits [usualHits]compiled.Hit
	for i := range reqs {
		from := len(ck.Parts)
		route, err := ck.selectLimits(&reqs[i], hits[:0])
		if err != nil {
			return err
		}
		if err := ck.resolve(ctx, &reqs[i], &route, from); err != nil {
			return err
		}
	}
	return nil
}

// AddKey is Add for a request that has only one limit and a key, and whose caller cannot
// free a slot. It differs just in needing no slice of names, which would escape.
func (ck *Check) AddKey(ctx context.Context, limit, key string) error {
	from := len(ck.Parts)
	var req api.Request
	req.Key = key
	ck.final = true
	if err := ck.selectNamed(&req, limit, from); err != nil {
		return err
	}
	if ck.Parts[from].Limit.concurrent {
		return ErrNeedsCheck
	}
	return ck.resolve(ctx, &req, new(compiled.Route), from)
}

// selectLimits adds a part for each limit that the request names, or that its route matches.
// It returns that route, for which hits is the memory.
func (ck *Check) selectLimits(req *api.Request, hits []compiled.Hit) (route compiled.Route, err error) {
	if req.Cost < 0 && req.Cost != api.NoCost {
		return route, errors.New("a cost cannot be negative")
	}
	from := len(ck.Parts)
	if len(req.Limits) == 0 {
		route = ck.Rules().policy.Match(hits, req.Method, req.Host, req.Path)
	}
	for _, hit := range route.Hits {
		ck.addPart(ck.Rules().limits[hit.Limit]).hit = hit
	}
	for _, names := range [...][]string{req.Limits, req.Also} {
		for _, name := range names {
			if err := ck.selectNamed(req, name, from); err != nil {
				return route, err
			}
		}
	}
	return route, nil
}

// selectNamed gives a limit a part, unless it has one among the request's, which begin at from.
func (ck *Check) selectNamed(req *api.Request, name string, from int) (err error) {
	l := ck.Rules().listed(name)
	if l == nil {
		if l, err = ck.Rules().callSites.describedBy(req, name); err != nil {
			return err
		}
	}
	if l.onlyOwn {
		l.named.Store(true)
	}
	for i := from; i < len(ck.Parts); i++ {
		if ck.Parts[i].Limit == l {
			return nil
		}
	}
	ck.addPart(l)
	return nil
}

// resolve finds whom a request's parts count and on which terms, and drops those that do not
// apply. Unless one refuses the request outright, it then makes their charges.
func (ck *Check) resolve(ctx context.Context, req *api.Request, route *compiled.Route, from int) error {
	ck.requests++
	s := ck.Sender
	if len(ck.Parts) == from {
		s.checkTermsNames(req, nil)
		return nil
	}
	s.identify(ctx, req, anyByToken(ck.Parts[from:]))

	kept := from
	refused := false
	for i := from; i < len(ck.Parts); i++ {
		pt := &ck.Parts[i]
		if err := s.place(pt, req); err != nil {
			return err
		}
		if ck.spent {
			pt.refuse(api.Allowed, 0)
		}
		if s.skips(pt) {
			ck.count(pt, api.Exempt)
			continue
		}
		if pt.onlyCounts() {
			ck.count(pt, api.Exempt)
		}
		if pt.missing != 0 {
			s.reportMissing(pt.Limit, pt.missing)
		}
		pt.cost = pt.price(req)
		refused = refused || pt.refusal != api.Allowed
		if kept != i {
			ck.Parts[kept] = *pt
		}
		kept++
	}
	ck.Parts = ck.Parts[:kept]

	if s.pending {
		ck.goWithoutLookup(req, ck.Parts[from:])
	}
	if s.givesTerms(req) {
		s.checkTermsNames(req, ck.Parts[from:])
		s.checkContractNames()
	}
	if req.Priority != 0 || s.rules.top != 0 {
		s.rank(ck.Parts[from:], req.Priority, route)
	}
	if refused {
		ck.refused = true
		return nil
	}
	for i := from; i < kept; i++ {
		if from == 0 || !ck.join(&ck.Parts[i], ck.Parts[:from]) {
			ck.charge(&ck.Parts[i])
		}
	}
	return nil
}

func anyByToken(parts []Part) bool {
	for i := range parts {
		if parts[i].Limit.by == KindToken {
			return true
		}
	}
	return false
}

// Submit gives the charges to the engine, if the decision depends on them. If it returns a
// Hold, the caller waits until that is done, and gives it to Resume.
func (ck *Check) Submit() *admit.Hold {
	if ck.refused || len(ck.Parts) == 0 {
		return nil
	}
	s := ck.Sender
	if ck.marked {
		ck.noteTerms()
	}
	now := s.now
	if s.lookedUp {
		now = s.rules.cfg.Now() // or the lookup would use up the hold, and no peer would be asked
	}
	ck.decided = true
	return s.rules.cfg.Engine.Admission.Check(now, ck.charges)
}

func (ck *Check) noteTerms() {
	for i := range ck.Parts {
		pt := &ck.Parts[i]
		if pt.Limit.marked && pt.held != nil && !ck.charges[pt.first].Provisional {
			pt.noteTerms(ck.Began(), pt.held)
		}
	}
}

// Resume takes the verdicts of a Hold that is done.
func (ck *Check) Resume(h *admit.Hold) { copy(ck.charges, h.Charges) }
