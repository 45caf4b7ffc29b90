package check

import (
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// ban is a key's latest ban, as the value of a register, so that the later of two wins.
// From the top it has the millisecond at which it began, its generation and its level.
//
// Each generation has a counter of its own, which is how the count starts afresh with no
// race: a member that has not heard of the ban still finds the old counter full. Members
// that start a ban at the same time agree on its generation and level.
type ban int64

const (
	generationBits = 10
	levelBits      = 6
	// retireAfter lets every member hear of a ban, while the old counter's home still refuses.
	retireAfter = 2 * time.Second
	// retireUntil leaves time for two sweeps. Later a policy without the ban may use that counter.
	retireUntil = 20 * time.Second
	// banRegisters follows a limit's name, so that its bans have their own room in the table.
	banRegisters = "\x00bans"
)

func makeBan(began int64, generation uint16, level int) ban {
	millisecond := began / int64(time.Millisecond)
	return ban((millisecond<<generationBits|int64(generation))<<levelBits | int64(level))
}

func (b ban) began() int64 { return int64(b) >> (generationBits + levelBits) * int64(time.Millisecond) }

// generation is 0 for a key that has had no ban.
func (b ban) generation() uint16 { return uint16(b>>levelBits) % (1 << generationBits) }

// level is 1 for a first ban, one more for each doubling, and 0 once it has been lifted.
func (b ban) level() int { return int(b % (1 << levelBits)) }

// next returns the ban that follows b.
func (b ban) next(clock int64, level int) ban {
	generation := b.generation()%(1<<generationBits-1) + 1
	return makeBan(max(clock, b.began()+int64(time.Millisecond)), generation, level)
}

// pardon returns a lifted ban that beats every ban begun by now, also one that this member
// has not yet heard of. It keeps b's generation, or members would for a moment count on
// two counters, and so has to be kept for as long as any ban is.
func (b ban) pardon(clock int64) ban {
	return makeBan(max(clock, b.began())+int64(time.Millisecond), b.generation(), 0)
}

// Retired is engine.Config's. A ban retires the counter that it found used up, and so
// takes its room in the table. Other registers have no counter beside them.
func Retired(clock int64, register store.Key, value int64) (counter store.Key, found bool) {
	b := ban(value)
	age := time.Duration(clock - b.began())
	found = b.generation() > 0 && age > retireAfter && age < retireUntil
	return beside(register, banOffset^(b.generation()-1)), found
}

// LifeOf is how long a charge may count: a month may have 31 days, and a window may fade.
func LifeOf(r bucket.Rule) time.Duration { return r.Window + r.Window/12 }

// bans keeps the bans of one limit's keys.
type bans struct {
	policy.Ban
	engine *engine.Engine
	// stranger and known are the registers' limits, for the policy's own windows.
	stranger, known *store.Limit
}

func newBans(l *Limit, terms policy.Ban) (bs *bans, err error) {
	var life time.Duration
	for i := range l.tiers {
		life = max(life, LifeOf(l.tiers[i].Rule))
	}
	longest := terms.UpTo + max(terms.UpTo, life)
	bs = &bans{Ban: terms, engine: l.rules.cfg.Engine}
	if bs.stranger, err = bs.engine.RegisterLimit(l.name+banRegisters, longest, false); err != nil {
		return nil, err
	}
	bs.known, err = bs.engine.RegisterLimit(l.name+banRegisters, longest, true)
	return bs, err
}

func (bs *bans) length(level int) (length time.Duration) {
	for ; level > 0 && length < bs.UpTo; level-- {
		length = compiled.BanLength(bs.Ban, length, 0)
	}
	return length
}

// left returns how long a ban has yet to last, which is negative if it has ended.
func (bs *bans) left(now int64, b ban) time.Duration {
	return time.Duration(b.began()-bs.engine.Time(now)) + bs.length(b.level())
}

func (bs *bans) latest(now int64, c *Counter) ban {
	register := beside(c.BaseKey(), banOffset)
	return ban(bs.engine.Register(now, &register))
}

// apply finds a part's generation, and refuses it if it is banned.
func (bs *bans) apply(now int64, pt *Part) {
	b := bs.latest(now, &pt.Counter)
	pt.generation = b.generation()
	if left := bs.left(now, b); left > 0 && b.level() > 0 && pt.refusal == api.Allowed {
		pt.refuse(api.Banned, left)
	}
}

// follow bans a key that a decided check has found used up.
func (bs *bans) follow(now int64, pt *Part, c *store.Charge) {
	life := LifeOf(pt.Rule())
	if !usedUp(pt, c) {
		if c.Counted && pt.generation != 0 {
			bs.keep(now, &pt.Counter, bs.latest(now, &pt.Counter), life) // the generation must outlast its count
		}
		return
	}

	last := bs.latest(now, &pt.Counter)
	left := bs.left(now, last)
	if last.generation() != pt.generation {
		// Another request has begun the ban meanwhile, or it has been lifted.
		if left > 0 {
			pt.refuse(api.Banned, left)
		}
		return
	}

	level := 1
	if sinceItEnded := -left; sinceItEnded <= bs.UpTo {
		level = min(last.level()+1, 1<<levelBits-1)
	}
	length := bs.length(level)
	if bs.keep(now, &pt.Counter, last.next(bs.engine.Time(now), level), length+max(bs.UpTo, life)) {
		pt.refuse(api.Banned, length)
	}
}

// usedUp reports whether a charge was refused for what its own client has spent.
func usedUp(pt *Part, c *store.Charge) bool {
	switch {
	case c.Verdict.Allowed, c.Verdict.Never:
		return false
	case c.Unconfirmed, c.Overflow, c.Withheld != 0:
		return false // the cause lies elsewhere
	case c.Provisional:
		// A client's own plan may allow more. Elsewhere a made-up token must not ward off a ban.
		return pt.Kind > KindToken
	}
	return true
}

// keep writes a counter's ban, for every member to keep for some time. It reports false if
// the table has no room.
func (bs *bans) keep(now int64, c *Counter, b ban, keep time.Duration) (kept bool) {
	register := beside(c.BaseKey(), banOffset)
	held := bs.stranger
	if c.Known {
		held = bs.known
	}
	// Terms may give a key a longer window than the policy has. Its register then stays that
	// long, or an earlier ban would outlast a later one.
	if last := bs.engine.LastLimit(&register); last != nil && last.Rule().Window > held.Rule().Window {
		held = last
	}
	if keep > held.Rule().Window {
		held, _ = bs.engine.RegisterLimit(c.Limit.name+banRegisters, bs.UpTo+keep, c.Known) // its rule is valid
	}
	kept = bs.engine.Raise(now, held, register, int64(b), keep)
	if !kept {
		c.Limit.rules.cfg.Mistakes.Report(mistakes.NoRoom, c.Limit.name,
			"the key table has no room for a ban, so the key is only limited; raise -max-keys")
	}
	return kept
}

// lift ends a counter's ban, if this member knows of one, and forgets that it has had any.
func (bs *bans) lift(now int64, c *Counter) {
	if last := bs.latest(now, c); last.level() > 0 {
		bs.keep(now, c, last.pardon(bs.engine.Time(now)), bs.stranger.Rule().Window)
	}
}

// Forgive resets what the counter has used, and lifts its ban, on every member.
func (c Counter) Forgive(now int64) {
	e := c.Limit.rules.cfg.Engine
	e.Reset(now, c.Key())
	c.rearm(now)
	if bs := c.Limit.bans; bs != nil {
		c.Known = true // a full table must not keep a ban in force
		bs.keep(now, &c, bs.latest(now, &c).pardon(e.Time(now)), bucket.MaxWindow)
	}
}
