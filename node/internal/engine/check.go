package engine

import (
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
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
	// Unconfirmed marks a refusal by a strict limit that could not reach every
	// member.
	Unconfirmed bool
	// Counted says that the cost, which may be 0, has been counted.
	Counted bool
	// Overflow says that the table had no room, and that Key is now that of a
	// coarse counter, which this replica alone keeps for many clients.
	Overflow bool

	hash     uint64
	entry    *entry
	reading  bucket.Reading
	standing standing
	fresh    bool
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
// has to wait for peers, and the verdicts will be in the Hold.
func (e *Engine) Check(now int64, charges []Charge) *Hold {
	if len(charges) == 1 && e.CheckOne(now, &charges[0]) {
		return nil
	}
	locks := e.open(charges)
	admit, worst := e.assess(now, charges)
	if worst >= contested {
		// mu comes before the shards, so start again.
		e.table.unlock(&locks)
		return e.checkSlowly(now, charges)
	}
	e.conclude(charges, admit)
	e.table.unlock(&locks)
	if admit && worst == lastOfShare {
		e.push(now, charges)
	}
	return nil
}

// CheckOne is Check for a single charge that needs no word to the peers, as most
// are. For any other it charges nothing and reports false.
func (e *Engine) CheckOne(now int64, c *Charge) (decided bool) {
	sh, hash := e.table.lock(&c.Key)
	if en := sh.open(hash, &c.Key, c.Limit); en != nil && en.limit == c.Limit {
		c.hash, c.entry = hash, en
		e.assessOne(now, c)
		if decided = c.standing == withinShare; decided {
			e.concludeOne(c, c.Mode != Enforce || c.Verdict.Allowed)
		}
	}
	sh.mu.Unlock()
	return decided
}

func (e *Engine) checkSlowly(now int64, charges []Charge) *Hold {
	e.mu.Lock()
	locks := e.open(charges)
	admit, worst := e.assess(now, charges)
	var hold *Hold
	if worst >= contested {
		hold, admit = e.holdOrDecide(now, charges, admit, worst)
	}
	if hold == nil {
		e.conclude(charges, admit)
	}
	e.table.unlock(&locks)
	e.mu.Unlock()
	if hold != nil {
		e.cfg.Wake()
	} else if admit {
		e.push(now, charges)
	}
	return hold
}

// open locks the charges' shards, and finds or adds their entries.
func (e *Engine) open(charges []Charge) lockSet {
	for {
		locks := e.table.lockAll(charges)
		if e.findEntries(charges) {
			return locks
		}
		e.table.unlock(&locks)
	}
}

// findEntries reports false if it has moved a charge to an overflow counter,
// whose shard may not be locked.
func (e *Engine) findEntries(charges []Charge) bool {
	for i := range charges {
		c := &charges[i]
		sh := e.table.shard(c.hash)
		switch c.entry = sh.open(c.hash, &c.Key, c.Limit); {
		case c.entry != nil:
		case c.Overflow:
			c.entry = sh.add(c.hash, &c.Key, c.Limit)
		default:
			c.Key, c.Overflow = e.table.overflowKey(c.Limit, &c.Key), true
			e.stats.overflows.Add(1)
			return false
		}
		if c.Provisional {
			c.Limit = c.entry.limit
		}
		c.entry.limit = c.Limit
		if c.Overflow {
			c.entry.flags |= flagLocal
		}
	}
	return true
}

// read brings an entry up to date and returns its usage.
func (e *Engine) read(sh *shard, en *entry, now int64) (r bucket.Reading) {
	e.readInto(&r, sh, en, now)
	return r
}

func (e *Engine) readInto(r *bucket.Reading, sh *shard, en *entry, now int64) {
	clock := e.Time(now)
	if en.has(flagInherit) {
		sh.inherit(en, clock)
	}
	en.limit.ReadInto(r, &en.state, clock, e.maxDebt(en))
}

// maxDebt is the overshoot that is carried as debt: what the bound allows. More
// than that comes of a partition or a lowered limit, which is not the client's
// doing.
func (e *Engine) maxDebt(en *entry) int64 {
	if peers := e.members.Load() - 1; peers > 0 {
		return max(en.limit.Capacity()/10, peers)
	}
	return 0
}

func (c *Charge) demand(promised int64) bucket.Demand {
	return bucket.Demand{Cost: c.Cost, Withheld: c.Withheld, Promised: promised}
}

// assess gives each charge its verdict on what is known. It returns whether all
// allow the request, and their worst standing if peers could change the answer.
func (e *Engine) assess(now int64, charges []Charge) (admit bool, worst standing) {
	certain := false
	admit = true
	for i := range charges {
		c := &charges[i]
		if e.assessOne(now, c); c.Mode == Enforce && !c.Verdict.Allowed {
			admit, certain = false, certain || c.standing == withinShare
		}
		worst = max(worst, c.standing)
	}
	if certain {
		return false, withinShare
	}
	return admit, worst
}

func (e *Engine) assessOne(now int64, c *Charge) {
	en, members := c.entry, e.members.Load()
	e.readInto(&c.reading, e.table.shard(c.hash), en, now)
	demand := c.demand(en.promised(now, &c.reading))
	c.Limit.DecideInto(&c.Verdict, &en.state, &c.reading, demand)
	if en.has(flagOver) && crdt.Sum(c.reading.Used, demand.Promised) <= c.Limit.Capacity()/2 {
		en.flags &^= flagOver
	}
	switch c.standing = withinShare; {
	case c.Mode != Enforce || members == 1:
	case !c.Verdict.Allowed:
		if c.doubtful() {
			c.standing = pastShare
		}
	case c.Cost > 0 && (!c.Overflow || c.Limit.shape.Strict):
		c.standing = e.standing(now, en, c.Cost, c.Verdict.Remaining+c.Cost, members)
	}
}

// doubtful reports whether a refusal rests on slots that peers may have freed
// since they last said.
func (c *Charge) doubtful() bool {
	if !c.Limit.is(bucket.Concurrency) || c.Verdict.Never {
		return false
	}
	own := c.entry.state.Counts().Spent(self, 0)
	if h := c.entry.hot; h != nil {
		own += h.waiting
	}
	return own <= c.Limit.Capacity()-c.Withheld-c.Cost
}

// conclude ends a check that did not wait.
func (e *Engine) conclude(charges []Charge, admit bool) {
	for i := range charges {
		e.concludeOne(&charges[i], admit)
	}
}

func (e *Engine) concludeOne(c *Charge, admit bool) {
	switch {
	case admit:
		if e.commit(c); c.Counted && c.Cost > 0 {
			e.spendFreely(c.entry, c.Cost)
		}
	case c.Mode == Enforce && !c.Verdict.Allowed && !c.Verdict.Never && !c.Unconfirmed:
		e.noteRefusal(c)
	}
}

// commit counts a charge of an admitted request.
func (e *Engine) commit(c *Charge) {
	c.fresh, c.Counted = c.reading.Used == 0, c.Mode != Shadow || c.Verdict.Allowed
	if c.Counted && c.Cost > 0 {
		e.table.shard(c.hash).charge(c.entry, &c.reading, c.Cost)
	}
}

func (sh *shard) charge(en *entry, r *bucket.Reading, cost int64) {
	if en.limit.is(bucket.Concurrency) {
		sh.lease(en, r)
	}
	en.limit.Charge(&en.state, r, self, cost)
	if !en.has(flagDirty) {
		sh.markDirty(en, r.Slice)
	}
	sh.changed(en)
}

// spendFreely counts a charge against the share. The entry is already dirty, so
// the sync that ends the epoch read here is sure to send it.
func (e *Engine) spendFreely(en *entry, cost int64) {
	en.spent.add(e.epoch.Load(), cost)
	if en.hot != nil {
		en.hot.freeSpent += cost
	}
}

func (e *Engine) noteRefusal(c *Charge) {
	en := c.entry
	if c.Withheld == 0 {
		en.flags |= flagOver
	}
	if h := en.hot; h != nil && h.waiting > 0 {
		h.turnedAway = crdt.Sum(h.turnedAway, c.Cost)
	}
	e.stats.observe(en, c.reading.Used)
}

// refuseForNow turns a verdict into a refusal that the next syncs will clear up.
func (e *Engine) refuseForNow(c *Charge) {
	wait := max(time.Second, 3*e.cfg.SyncInterval)
	c.Verdict = bucket.Verdict{RetryAfter: wait, ResetAfter: wait}
}
