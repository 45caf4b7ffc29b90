// Package plancache keeps a plan source off the path of a check.
//
// A hit allocates nothing and shares one shard's read lock. A miss waits at
// most Options.Wait, and then reports the token as unknown while its lookup
// goes on. A known token keeps its last account until the source says
// otherwise, so an answer can be stale for as long as the source is down, and
// for the first use after a long silence.
//
// Lookups run in three lanes with separate caps: tokens seen for the first
// time, tokens that came back after the first lane had no room, and refreshes.
// Made-up tokens therefore never delay a refresh, and delay a new client only
// if they are repeated.
package plancache

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// retryDelay spaces the lookups of one token that failed or found no room.
	retryDelay = time.Second
	// closeGrace is how long Close waits for a source that ignores its context.
	closeGrace = time.Second
	// turnedAwaySlots remembers about five seconds of a 50,000/s flood, in 1 MiB.
	turnedAwaySlots = 1 << 18
)

// Cache answers for a [policy.Source]. It is safe for concurrent use.
type Cache struct {
	source policy.Source
	opts   Options
	epoch  time.Time
	shards [shardCount]shard
	health health

	first, repeat, refresh lane
	// turnedAway holds fingerprints of tokens for which the first lane had no room.
	turnedAway []atomic.Uint32

	stop    context.CancelFunc
	stopped <-chan struct{}
	workers atomic.Int64
	drained chan struct{}
	closing sync.Once

	misses, lookups, failures, dropped, evicted atomic.Uint64
}

// Stats is a reading of a Cache for metrics.
type Stats struct {
	Known    int    // tokens cached with an account
	Unknown  int    // tokens cached without one
	Misses   uint64 // calls that found no entry
	Lookups  uint64 // calls to the source
	Failures uint64 // lookups that erred, panicked or timed out
	Dropped  uint64 // lookups not made because their lane was full
	Evicted  uint64 // known tokens that made room for other known tokens
	Failing  bool   // whether the latest lookup failed
}

// New starts a cache in front of source. The caller must Close it.
func New(source policy.Source, opts Options) *Cache {
	opts = opts.withDefaults()
	ctx, stop := context.WithCancel(context.Background())
	c := &Cache{
		source:     source,
		opts:       opts,
		epoch:      time.Now(),
		health:     health{log: opts.Logger},
		turnedAway: make([]atomic.Uint32, turnedAwaySlots),
		stop:       stop,
		stopped:    ctx.Done(),
		drained:    make(chan struct{}),
	}
	for i := range c.shards {
		c.shards[i].init(opts)
	}
	for _, l := range []*lane{&c.first, &c.repeat, &c.refresh} {
		*l = newLane(opts.PerSecond)
		for range opts.InFlight {
			c.workers.Add(1)
			go c.work(ctx, l)
		}
	}
	return c
}

// Lookup returns the token's account, or false if the token has none or the
// source has not said so in time.
func (c *Cache) Lookup(ctx context.Context, token policy.TokenDigest) (policy.Account, bool) {
	account, _, found := c.LookupTerms(ctx, token)
	return account, found
}

// LookupTerms is Lookup, with the terms that a [policy.ContractSource] gave.
func (c *Cache) LookupTerms(ctx context.Context, token policy.TokenDigest) (policy.Account, compiled.TermsTable, bool) {
	s, now := c.shard(token), c.now()
	e, settled := s.get(token, now)
	if !settled {
		c.misses.Add(1)
		c.await(ctx, c.join(s, token, now))
		e, _ = s.get(token, now)
	}
	if e == nil {
		return policy.Account{}, compiled.TermsTable{}, false
	}
	if e.claimRefresh(now) && !c.refresh.offer(token) {
		c.dropped.Add(1)
		e.postpone(now + retryDelay)
	}
	return e.account, e.terms, true
}

// join returns a channel that closes when the token's one lookup ends, or nil
// if there is nothing to wait for.
func (c *Cache) join(s *shard, token policy.TokenDigest, now time.Duration) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if done, ok := s.flights[token]; ok {
		return done
	}
	if _, settled := s.getLocked(token, now); settled {
		return nil
	}
	queued := c.first.offer(token) || c.cameBack(token) && c.repeat.offer(token)
	if !queued {
		c.dropped.Add(1)
		return nil
	}
	done := make(chan struct{})
	s.flights[token] = done
	return done
}

// cameBack notes that token was turned away, and reports whether it was before.
func (c *Cache) cameBack(token policy.TokenDigest) bool {
	slot := binary.LittleEndian.Uint32(token[4:]) % turnedAwaySlots
	fingerprint := binary.LittleEndian.Uint32(token[8:]) | 1
	return c.turnedAway[slot].Swap(fingerprint) == fingerprint
}

func (c *Cache) await(ctx context.Context, done <-chan struct{}) {
	if done == nil || c.opts.Wait < 0 || c.health.failing.Load() {
		return
	}
	timer := time.NewTimer(c.opts.Wait)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	case <-ctx.Done():
	case <-c.stopped:
	}
}

// Stats returns the current figures.
func (c *Cache) Stats() Stats {
	st := Stats{
		Misses:   c.misses.Load(),
		Lookups:  c.lookups.Load(),
		Failures: c.failures.Load(),
		Dropped:  c.dropped.Load(),
		Evicted:  c.evicted.Load(),
		Failing:  c.health.failing.Load(),
	}
	for i := range c.shards {
		known, unknown := c.shards[i].sizes()
		st.Known += known
		st.Unknown += unknown
	}
	return st
}

// Close cancels the lookups under way and waits for them, for at most a
// second. It is safe to repeat. Afterwards Lookup answers from memory alone.
func (c *Cache) Close() {
	c.closing.Do(func() {
		c.stop()
		timer := time.NewTimer(closeGrace)
		defer timer.Stop()
		select {
		case <-c.drained:
		case <-timer.C:
			c.opts.Logger.Warn("plan source ignores its context; abandoning its lookups", "lookups", c.workers.Load())
		}
	})
}

func (c *Cache) shard(token policy.TokenDigest) *shard {
	return &c.shards[shardOf(token)]
}

// shardOf keeps the order of digests, which Export follows.
func shardOf(token policy.TokenDigest) int { return int(token[0]) * shardCount / 256 }

// now is monotonic, so a step of the wall clock ages nothing.
func (c *Cache) now() time.Duration {
	return time.Since(c.epoch)
}
