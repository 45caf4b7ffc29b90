package decide

import (
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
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
	levelBits, generationBits = 6, 10
	// registerOffset places a key's register past the counters of its generations.
	registerOffset = 1 << generationBits
	// retireAfter lets every member hear of a ban, while the old counter's home still refuses.
	retireAfter = 2 * time.Second
	// retireUntil leaves time for two sweeps. Later a policy without the ban may use that counter.
	retireUntil = 20 * time.Second
	// banRegisters follows a limit's name, so that its bans have their own room in the table.
	banRegisters = "\x00bans"
)

// beside returns the key at an offset from another. A key is a digest, so no client's lies near.
func beside(key engine.Key, offset uint16) engine.Key {
	key[0], key[1] = key[0]^byte(offset), key[1]^byte(offset>>8)
	return key
}

// Retired is engine.Config's. A ban retires the counter that it found used up, and so
// takes its room in the table. Other registers have no counter beside them.
func Retired(clock int64, register engine.Key, value int64) (counter engine.Key, found bool) {
	b := ban(value)
	age := time.Duration(clock - b.began())
	return beside(register, registerOffset^(b.generation()-1)), b.generation() > 0 && age > retireAfter && age < retireUntil
}

func newBan(clock int64, after ban, level int) ban {
	began := max(clock, after.began()+int64(time.Millisecond)) / int64(time.Millisecond)
	generation := after.generation()%(1<<generationBits-1) + 1 // 0 is for a key that has had no ban
	return ban((began<<generationBits|int64(generation))<<levelBits | int64(level))
}

// pardon returns a lifted ban that beats every ban begun by now, also one that this member
// has not yet heard of. It keeps the generation of the last one known, whose counter the
// reset forgives, and so has to be kept for as long as any ban is.
func pardon(clock int64, last ban) ban {
	began := max(clock, last.began())/int64(time.Millisecond) + 1
	return ban((began<<generationBits | int64(last.generation())) << levelBits)
}

func (b ban) began() int64 { return int64(b) >> (generationBits + levelBits) * int64(time.Millisecond) }

func (b ban) generation() uint16 { return uint16(b>>levelBits) % (1 << generationBits) }

// level is 1 for a first ban, one more for each doubling, and 0 once it has been lifted.
func (b ban) level() int { return int(b % (1 << levelBits)) }

// bans is what a limit needs to ban its keys.
type bans struct {
	policy.Ban
	// stranger and known are the registers' limits, for the policy's own windows.
	stranger, known *engine.Limit
}

func (d *Decider) newBans(l *limit) (*bans, error) {
	terms, has := l.Ban()
	if !has || l.shadow {
		return nil, nil //nolint:nilnil // most limits have none
	}
	var window time.Duration
	for i := range l.tiers {
		window = max(window, lifeOf(l.tiers[i].Rule))
	}
	b, longest := &bans{Ban: terms}, terms.UpTo+max(terms.UpTo, window)
	var err error
	if b.stranger, err = d.engine.RegisterLimit(l.name+banRegisters, longest, false); err != nil {
		return nil, err
	}
	b.known, err = d.engine.RegisterLimit(l.name+banRegisters, longest, true)
	return b, err
}

// lifeOf is how long a charge may count: a month may have 31 days, and a window may fade.
func lifeOf(r bucket.Rule) time.Duration { return r.Window + r.Window/12 }

func (bs *bans) length(level int) (length time.Duration) {
	for ; level > 0 && length < bs.UpTo; level-- {
		length = compiled.BanLength(bs.Ban, length, 0)
	}
	return length
}

func (bs *bans) ends(b ban) int64 { return b.began() + int64(bs.length(b.level())) }

// register returns the key of the register that has a subject's ban.
func (l *limit) register(s *Subject) engine.Key { return beside(l.key(s), registerOffset) }

func (d *Decider) banOf(now int64, l *limit, s *Subject) ban {
	key := l.register(s)
	return ban(d.engine.Register(now, &key))
}

// applyBan finds the part's generation, and refuses it if it is banned.
func (d *Decider) applyBan(now int64, pt *part) {
	b := d.banOf(now, pt.limit, &pt.Subject)
	pt.generation = b.generation()
	left := pt.limit.bans.ends(b) - d.engine.Time(now)
	if left > 0 && b.level() > 0 && pt.refusal == Allowed {
		pt.refusal, pt.retryAfter = Banned, time.Duration(left)
	}
}

// followBan bans a key that a decided check has found used up.
func (d *Decider) followBan(now int64, pt *part, c *engine.Charge) {
	l, bs, life := pt.limit, pt.limit.bans, lifeOf(pt.tier.Rule)
	usedUp := !c.Verdict.Allowed && !c.Verdict.Never && !c.Unconfirmed && !c.Overflow && c.Withheld == 0
	if c.Provisional && pt.Kind <= KindToken {
		usedUp = false // its own plan may allow more. Elsewhere a made-up token must not ward off a ban.
	}
	if !usedUp && (!c.Counted || pt.generation == 0) {
		return
	}
	last, clock := d.banOf(now, l, &pt.Subject), d.engine.Time(now)
	switch {
	case !usedUp:
		d.keepBan(now, l, &pt.target, last, life) // the generation must outlast its count
	case last.generation() != pt.generation:
		// Another request has begun the ban meanwhile, or it has been lifted.
		if left := bs.ends(last) - clock; left > 0 {
			pt.refusal, pt.retryAfter = Banned, time.Duration(left)
		}
	default:
		level := 1
		if clock-bs.ends(last) <= int64(bs.UpTo) {
			level = min(last.level()+1, 1<<levelBits-1)
		}
		length := bs.length(level)
		kept := d.keepBan(now, l, &pt.target, newBan(clock, last, level), length+max(bs.UpTo, life))
		if kept {
			pt.refusal, pt.retryAfter = Banned, length
		}
	}
}

func (d *Decider) keepBan(now int64, l *limit, t *target, b ban, keep time.Duration) (kept bool) {
	key, held := l.register(&t.Subject), l.bans.stranger
	if t.known {
		held = l.bans.known
	}
	// Terms may give a key a longer window than the policy has. Its register then stays that
	// long, or an earlier ban would outlast a later one.
	if last := d.engine.LastLimit(&key); last != nil && last.Rule().Window > held.Rule().Window {
		held = last
	}
	if keep > held.Rule().Window {
		held, _ = d.engine.RegisterLimit(l.name+banRegisters, l.bans.UpTo+keep, t.known) // its rule is valid
	}
	kept = d.engine.Raise(now, held, key, int64(b), keep)
	if !kept {
		d.report(mistakes.NoRoom, l.name, "the key table has no room for a ban, so the key is only limited; raise -max-keys")
	}
	return kept
}

// liftBan ends a subject's ban, and forgets that it has had any. The generation stays, or
// members would for a moment count on two counters.
func (d *Decider) liftBan(now int64, l *limit, t *target) {
	if last := d.banOf(now, l, &t.Subject); last.level() > 0 {
		d.keepBan(now, l, t, pardon(d.engine.Time(now), last), l.bans.stranger.Rule().Window)
	}
}
