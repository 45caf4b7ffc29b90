package engine

import (
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
)

// Mode says what a charge does to its request.
type Mode uint8

const (
	// Enforce refuses the request if the cost does not fit.
	Enforce Mode = iota
	// Shadow gives a verdict on what is known, and counts the cost if it fits.
	// It never refuses or delays the request.
	Shadow
	// Tally counts the cost whether it fits or not.
	Tally
)

// Charge is one limit's part in a request.
type Charge struct {
	Limit *Limit
	Key   Key
	Cost  int64
	// Withheld is the part of the limit that this request may not use.
	Withheld int64
	Mode     Mode
	// Provisional says that the client's plan is not known yet. A key that has been
	// counted before then keeps its rule, and the charge is judged by that.
	Provisional bool

	// Verdict is this limit's answer. If another refuses, nothing is charged,
	// though Remaining has the cost taken off.
	Verdict bucket.Verdict
	// Unconfirmed marks a refusal by a strict limit whose home did not answer.
	Unconfirmed bool
	// Counted says that the cost, which may be 0, has been counted.
	Counted bool
	// Overflow says that the table had no room, and that Key is now that of a
	// coarse counter, which this replica alone keeps for many clients.
	Overflow bool

	need    need
	hash    uint64
	shard   *table.Shard
	entry   *table.Entry
	contest *contest // the entry's, if it has one
	ticket  *ticket  // set while the charge waits for its home
	reading bucket.Reading
}

// Admitted reports whether a decided request may go ahead.
func Admitted(charges []Charge) bool {
	for i := range charges {
		if c := &charges[i]; c.Mode == Enforce && !c.Verdict.Allowed {
			return false
		}
	}
	return true
}

// Check decides a request, and charges all of its limits or none. No two of the
// charges may have one key.
//
// It nearly always fills in the verdicts and returns nil. Otherwise the request
// has to wait for a home, and the verdicts will be in the Hold.
func (e *Engine) Check(now int64, charges []Charge) *Hold {
	most, done := e.checkInPlace(now, charges)
	if !done {
		shards := e.borrow(charges)
		e.readAll(now, charges)
		most = e.checkAlone(now, charges)
		e.returnAll(&shards, charges)
	}
	if most == needNothing {
		return nil
	}
	return e.checkWithHomes(now, charges) // mu comes before the keys, so it starts again
}

// checkInPlace is checkAlone under the locks of the shards. It does nothing if a key is
// new or busy, or might need memory.
func (e *Engine) checkInPlace(now int64, charges []Charge) (most need, done bool) {
	shards := e.shardsOf(charges)
	e.table.LockEach(&shards)
	defer e.table.Unlock(&shards)
	for i := range charges {
		c := &charges[i]
		if c.shard.Busy(c.hash, &c.Key) {
			return 0, false
		}
		if c.entry = c.shard.Find(c.hash, &c.Key, c.Limit); c.entry == nil || !e.inPlace(now, c, len(charges)) {
			return 0, false
		}
	}
	most = e.checkAlone(now, charges)
	for i := range charges {
		charges[i].shard.RemoveIfIdle(charges[i].entry)
	}
	return most, true
}

// checkAlone decides a request whose entries have been read, unless it needs something of a home.
func (e *Engine) checkAlone(now int64, charges []Charge) need {
	admit, most := e.assess(now, charges)
	if most == needNothing {
		e.conclude(now, charges, admit)
	}
	return most
}

// CheckOne is Check for a single charge that needs no word to its home, as most do.
// For any other it charges nothing and reports false.
func (e *Engine) CheckOne(now int64, c *Charge) (decided bool) {
	sh, hash := e.table.Lock(&c.Key)
	en := sh.Find(hash, &c.Key, c.Limit)
	if en == nil {
		en = sh.Open(hash, &c.Key, c.Limit)
	}
	if en == nil || en.Limit != c.Limit {
		sh.Unlock()
		return false
	}
	c.shard, c.entry = sh, en
	inPlace := e.inPlace(now, c, 1)
	if !inPlace {
		sh.Lend(en)
		sh.Unlock()
		e.readInto(&c.reading, sh, en, now)
	}
	e.assessOne(now, c)
	if decided = c.need == needNothing; decided {
		e.concludeOne(now, c, c.Mode != Enforce || c.Verdict.Allowed)
	}
	if inPlace {
		sh.RemoveIfIdle(en)
		sh.Unlock()
	} else {
		sh.Return(en)
	}
	return decided
}

// inPlace reads a charge's entry, and reports whether the rest of the check needs no memory
// either, and so may keep the shard. The request has so many charges.
func (e *Engine) inPlace(now int64, c *Charge, charges int) bool {
	en, l := c.entry, c.Limit
	return en.Limit == l && !l.Holds() && c.shard.ChangesInPlace(en, charges) &&
		l.ReadInPlace(&c.reading, &en.State, e.Time(now), tolerance(l, e.members.Load())) &&
		en.State.Counts().Fits(c.reading.Slice, self, c.Cost)
}

// readAll gives each borrowed entry its charge's rule, and reads it.
func (e *Engine) readAll(now int64, charges []Charge) {
	clock := e.Time(now)
	for i := range charges {
		c := &charges[i]
		if c.Provisional {
			c.Limit = c.entry.Limit
		}
		if c.Overflow {
			c.entry.KeepLocal()
		}
		if e.applyLimit(clock, c.entry, c.Limit) {
			// Even after a refusal the peers must drain and fold the bucket as this replica does.
			c.shard.MarkDirty(c.entry, c.Limit.Slice(clock))
		}
	}
	for i := range charges {
		c := &charges[i]
		e.readInto(&c.reading, c.shard, c.entry, now)
	}
}

// applyLimit gives an entry the rule by which it goes from now on. It reports whether that
// has changed its state.
func (e *Engine) applyLimit(clock int64, en *table.Entry, l *Limit) (changed bool) {
	if en.Limit != l {
		// Peers' cells of the last moments may still be on their way.
		changed = en.Limit.HandOver(&en.State, l.Meter, clock-min(e.members.Load()-1, 3)*int64(e.cfg.SyncInterval))
		en.Limit = l
	}
	return changed
}

// read brings an entry up to date and returns its usage.
func (e *Engine) read(sh *table.Shard, en *table.Entry, now int64) (r bucket.Reading) {
	e.readInto(&r, sh, en, now)
	return r
}

func (e *Engine) readInto(r *bucket.Reading, sh *table.Shard, en *table.Entry, now int64) {
	clock := e.Time(now)
	sh.Inherit(en, clock)
	en.Limit.ReadInto(r, &en.State, clock, tolerance(en.Limit, e.members.Load()))
}

func (c *Charge) decide(promised int64) {
	c.Limit.DecideInto(&c.Verdict, &c.entry.State, &c.reading, bucket.Demand{Cost: c.Cost, Withheld: c.Withheld, Promised: promised})
}

// ceiling is the highest usage at which the charge may leave its key.
func (c *Charge) ceiling() int64 { return max(0, c.Limit.Capacity()-c.Withheld) }

// assess gives each charge that has been read its verdict on what is known. It returns whether all
// allow the request, and the most that any needs of its home.
func (e *Engine) assess(now int64, charges []Charge) (admit bool, most need) {
	certain := false
	admit = true
	for i := range charges {
		c := &charges[i]
		e.assessOne(now, c)
		if c.Mode == Enforce && !c.Verdict.Allowed {
			admit, certain = false, certain || c.need == needNothing
		}
		most = max(most, c.need)
	}
	if certain {
		return false, needNothing
	}
	return admit, most
}

func (e *Engine) assessOne(now int64, c *Charge) {
	members := e.members.Load()
	c.need, c.contest, c.ticket = needNothing, e.contestOf(c.entry), nil
	switch k := c.contest; {
	case k == nil:
		c.decide(0)
	case c.Cost > 0 && k.full(now):
		k.refuse(now, c)
		return
	default:
		c.decide(k.waiting) // the client's own requests, which came first
	}
	if members > 1 && c.Mode == Enforce && c.Cost > 0 {
		c.need = e.needOf(now, c, members)
	}
}

// conclude ends a check whose verdicts are final.
func (e *Engine) conclude(now int64, charges []Charge, admit bool) {
	for i := range charges {
		e.concludeOne(now, &charges[i], admit)
	}
}

func (e *Engine) concludeOne(now int64, c *Charge, admit bool) {
	sh, en, k := c.shard, c.entry, c.contest
	c.Counted = admit && (c.Mode != Shadow || c.Verdict.Allowed)
	if c.Counted && c.Cost > 0 {
		charge(sh, en, &c.reading, c.Cost)
		if c.ticket == nil {
			e.spendShare(en, k, c.Cost)
		}
		return
	}
	if c.Mode == Enforce && !c.Verdict.Allowed && !c.Verdict.Never && !c.Unconfirmed {
		en.Refused = true
		e.stats.observe(en, c.reading.Used)
		if k != nil && c.Withheld == 0 {
			k.refusedAt = now
		}
	}
}

func charge(sh *table.Shard, en *table.Entry, r *bucket.Reading, cost int64) {
	if en.Limit.Holds() {
		renewLease(sh, en, r)
	}
	en.Limit.Charge(&en.State, r, self, cost)
	if !en.Dirty() {
		sh.MarkDirty(en, r.Slice)
	}
	sh.Changed(en)
}

// refuseForNow turns a verdict into a refusal that the next syncs will clear up.
func (e *Engine) refuseForNow(c *Charge) {
	wait := max(time.Second, 3*e.cfg.SyncInterval)
	c.Verdict = bucket.Verdict{RetryAfter: wait, ResetAfter: wait}
}

// ownSlots returns how many of a key's slots this replica holds or waits for.
func (c *Charge) ownSlots() (n int64) {
	if c.contest != nil {
		n = c.contest.waiting
	}
	if c.Limit.Holds() {
		n = crdt.Sum(n, max(0, c.entry.State.Counts().Spent(self, 0)))
	}
	return n
}
