// Package plancache keeps a plan source off the path of a check.
//
// A hit allocates nothing and shares one shard's read lock. A miss waits for its
// lookup until that is Options.Wait old, and then reports the token as pending
// while the lookup goes on. A miss that finds no room in a lane does not wait.
//
// A known token keeps its last account until the source says
// otherwise, so an answer can be stale for as long as the source is down, and
// for the first use after a long silence.
//
// Lookups run in three lanes with separate caps: tokens seen for the first
// time, tokens that came back after the first lane had no room, and refreshes.
// Made-up tokens therefore never delay a refresh, and delay a new client only
// if they are repeated.
package plancache

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// DefaultTTL is the default of Options.TTL.
	DefaultTTL = time.Minute
	// DefaultPerSecond is the default of Options.PerSecond.
	DefaultPerSecond = 200
	// DefaultWait covers a query across regions, or one that has to connect first.
	DefaultWait = 250 * time.Millisecond
	// absentTTL is how long "no such token" is believed.
	absentTTL = 10 * time.Second
	// retryDelay spaces the lookups of one token that failed or found no room.
	retryDelay = time.Second
	// turnedAwaySlots remembers about five seconds of a 50,000/s flood, in 1 MiB.
	turnedAwaySlots = 1 << 18
)

// Options tunes a Cache. A zero field means its default. Only Wait may be negative.
type Options struct {
	// TTL is the age at which a known token's next use starts a refresh.
	// The default is 1 minute.
	TTL time.Duration
	// Wait is how long the lookup of a token with no known account is waited for,
	// from when it was queued. A negative Wait is none. The default is DefaultWait.
	Wait time.Duration
	// PerSecond caps the lookups that each lane starts in a second, and is
	// also the lane's burst and the length of its queue. The default is 200.
	PerSecond int
	// Logger gets the start and end of each outage. The default is slog's.
	Logger *slog.Logger
	// BadAccount, if set, is told of each lookup that ends in [policy.ErrBadAccount].
	BadAccount func(error)
}

// Answer is what the source last said of a token.
type Answer uint8

// The answers.
const (
	Pending Answer = iota // it has not said, or cannot
	Absent                // the token belongs to no one
	Found                 // the token has an account
)

// Stats is a reading of a Cache for metrics.
type Stats struct {
	Known    int    // tokens cached with an account
	Lookups  uint64 // calls to the source
	Failures uint64 // lookups that erred, panicked or timed out
	Dropped  uint64 // lookups not made because their lane was full
	Failing  bool   // whether the latest lookup failed
}

// Cache answers for a [policy.Source]. It is safe for concurrent use.
type Cache struct {
	ttl, wait  time.Duration
	epoch      time.Time // times are durations since this, so a step of the wall clock ages nothing
	shards     [shardCount]shard
	source     *source
	badAccount func(error) // may be nil

	first, repeat, refresh lane
	// turnedAway holds fingerprints of tokens for which the first lane had no room.
	turnedAway [turnedAwaySlots]atomic.Uint32
	dropped    atomic.Uint64
}

// New starts a cache in front of a source. The caller must Close it.
func New(plans policy.Source, opts Options) *Cache {
	c := &Cache{
		ttl:        cmp.Or(opts.TTL, DefaultTTL),
		wait:       cmp.Or(opts.Wait, DefaultWait),
		badAccount: opts.BadAccount,
		epoch:      time.Now(),
		source:     newSource(plans, cmp.Or(opts.Logger, slog.Default())),
	}
	for i := range c.shards {
		c.shards[i] = newShard()
	}
	for _, l := range []*lane{&c.first, &c.repeat, &c.refresh} {
		*l = c.source.newLane(cmp.Or(opts.PerSecond, DefaultPerSecond), c.resolve)
	}
	return c
}

// Lookup returns a token's account and terms, which are zero unless the answer is Found.
func (c *Cache) Lookup(ctx context.Context, token policy.TokenDigest) (policy.Account, compiled.TermsTable, Answer) {
	s, now := &c.shards[shardOf(token)], c.now()
	e := s.get(token)
	if now >= e.due {
		lookup := s.begin(token, now, c.enqueue)
		if e.answer != Found {
			c.await(ctx, lookup)
			e = s.get(token)
		}
	}
	return e.account, e.terms, e.answer
}

// Fetch is Lookup for a caller that must not go on without the answer. Unless the cache has
// the token's account it asks the source, outside the lanes, and keeps one that it finds.
func (c *Cache) Fetch(ctx context.Context, token policy.TokenDigest) (found bool, err error) {
	if _, _, answer := c.Lookup(ctx, token); answer == Found {
		return true, nil
	}
	contract, found, err := compiled.LookupContract(ctx, c.source.plans, token)
	e := c.entryFor(contract, found, err)
	if e.answer != Found {
		return false, err
	}
	c.shards[shardOf(token)].put(token, e)
	return true, nil
}

// enqueue offers a lookup to its lane, and reports whether there was room.
func (c *Cache) enqueue(token policy.TokenDigest, known bool) (queued bool) {
	if known {
		queued = c.refresh.offer(token)
	} else {
		queued = c.first.offer(token) || c.cameBack(token) && c.repeat.offer(token)
	}
	if !queued {
		c.dropped.Add(1)
	}
	return queued
}

// cameBack notes that token was turned away, and reports whether it was before.
func (c *Cache) cameBack(token policy.TokenDigest) bool {
	slot := binary.LittleEndian.Uint32(token[4:]) % turnedAwaySlots
	fingerprint := binary.LittleEndian.Uint32(token[8:]) | 1
	return c.turnedAway[slot].Swap(fingerprint) == fingerprint
}

// await waits for a lookup, if there is one and the source has not stalled. The time runs from
// the lookup's start, so a request that is checked several times waits only once.
func (c *Cache) await(ctx context.Context, lookup flight) {
	left := lookup.began + c.wait - c.now()
	if lookup.done == nil || left <= 0 || c.source.stalled.Load() {
		return
	}
	select {
	case <-lookup.done:
	case <-time.After(left):
	case <-ctx.Done():
	case <-c.source.life.Done():
	}
}

// resolve asks the source about one token and records the outcome.
func (c *Cache) resolve(token policy.TokenDigest) {
	e := c.entryFor(c.source.ask(token))
	c.shards[shardOf(token)].end(token, e)
}

// entryFor returns what to keep of the source's answer, and reports a bad account.
func (c *Cache) entryFor(contract policy.Contract, found bool, err error) *entry {
	bad := errors.Is(err, policy.ErrBadAccount)
	if bad && c.badAccount != nil {
		c.badAccount(err)
	}
	switch now := c.now(); {
	case found && (err == nil || bad):
		return c.foundAt(now, contract)
	case err != nil:
		return &entry{answer: Pending, due: now + retryDelay}
	default:
		return &entry{answer: Absent, due: now + absentTTL}
	}
}

func (c *Cache) foundAt(when time.Duration, contract policy.Contract) *entry {
	terms := compiled.NewTermsTable(contract.Terms)
	return &entry{answer: Found, account: contract.Account, terms: terms, answered: when, due: when + c.ttl}
}

// Stats returns the current figures.
func (c *Cache) Stats() Stats {
	st := Stats{
		Lookups:  c.source.lookups.Load(),
		Failures: c.source.failures.Load(),
		Dropped:  c.dropped.Load(),
		Failing:  c.source.failing.Load(),
	}
	for i := range c.shards {
		st.Known += c.shards[i].countKnown()
	}
	return st
}

// Close cancels the lookups under way and waits for them, for at most a
// second. It is safe to repeat. Afterwards Lookup answers from memory alone.
func (c *Cache) Close() { c.source.close() }

func (c *Cache) now() time.Duration { return time.Since(c.epoch) }
