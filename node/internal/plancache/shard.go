package plancache

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	shardCount = 64
	// evictionSample is how many entries compete to be evicted.
	evictionSample = 8
	// refreshing is the due time of an entry whose refresh is under way.
	refreshing = math.MaxInt64
)

// entry is a known token. A refresh replaces it, so only due ever changes.
type entry struct {
	account policy.Account
	terms   compiled.TermsTable
	// answered is when the source said so, to this cache or to a peer's.
	answered time.Duration
	due      atomic.Int64
}

func newEntry(c policy.Contract, answered, ttl time.Duration) *entry {
	e := &entry{account: c.Account, terms: compiled.NewTermsTable(c.Terms), answered: answered}
	e.postpone(answered + ttl)
	return e
}

// claimRefresh reports true to exactly one caller once the entry is stale.
func (e *entry) claimRefresh(now time.Duration) bool {
	due := e.due.Load()
	return int64(now) >= due && e.due.CompareAndSwap(due, refreshing)
}

func (e *entry) postpone(until time.Duration) {
	e.due.Store(int64(until))
}

// shard keeps known and unknown tokens in separate tables, so that made-up
// tokens can evict only each other. The lanes' caps bound flights.
type shard struct {
	mu      sync.RWMutex
	known   map[policy.TokenDigest]*entry
	unknown map[policy.TokenDigest]time.Duration // to the expiry
	flights map[policy.TokenDigest]chan struct{}

	maxKnown, maxUnknown int
}

func (s *shard) init(opts Options) {
	s.known = map[policy.TokenDigest]*entry{}
	s.unknown = map[policy.TokenDigest]time.Duration{}
	s.flights = map[policy.TokenDigest]chan struct{}{}
	s.maxKnown = max(1, opts.MaxKnown/shardCount)
	s.maxUnknown = max(1, opts.MaxUnknown/shardCount)
}

// get returns the token's entry, if any. It reports settled as false if the
// source must be asked.
func (s *shard) get(token policy.TokenDigest, now time.Duration) (e *entry, settled bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.getLocked(token, now)
}

func (s *shard) getLocked(token policy.TokenDigest, now time.Duration) (e *entry, settled bool) {
	if e := s.known[token]; e != nil {
		return e, true
	}
	return nil, now < s.unknown[token]
}

// found records an account, and reports whether another was evicted for it.
func (s *shard) found(token policy.TokenDigest, e *entry) (evicted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.unknown, token)
	evicted = put(s.known, s.maxKnown, token, e, func(e *entry) time.Duration { return time.Duration(e.due.Load()) })
	s.land(token)
	return evicted
}

// absent records that the token belongs to no one.
func (s *shard) absent(token policy.TokenDigest, expiry time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.known, token)
	s.putUnknown(token, expiry)
	s.land(token)
}

// failed keeps the last answer for the token until retry.
func (s *shard) failed(token policy.TokenDigest, retry time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.known[token]; e != nil {
		e.postpone(retry)
	} else {
		s.putUnknown(token, retry)
	}
	s.land(token)
}

func (s *shard) putUnknown(token policy.TokenDigest, expiry time.Duration) {
	put(s.unknown, s.maxUnknown, token, expiry, func(t time.Duration) time.Duration { return t })
}

// land wakes those who wait for the token's lookup.
func (s *shard) land(token policy.TokenDigest) {
	if done, ok := s.flights[token]; ok {
		close(done)
		delete(s.flights, token)
	}
}

func (s *shard) sizes() (known, unknown int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.known), len(s.unknown)
}

// put stores v, and in a full table first evicts the longest overdue of a few
// entries. Use renews an entry, so this comes close to evicting the least
// recently used without a write on every hit.
func put[V any](table map[policy.TokenDigest]V, limit int, token policy.TokenDigest, v V, due func(V) time.Duration) (evicted bool) {
	if _, present := table[token]; !present && len(table) >= limit {
		var victim policy.TokenDigest
		oldest, seen := time.Duration(math.MaxInt64), 0
		for candidate, held := range table {
			if d := due(held); d <= oldest {
				victim, oldest = candidate, d
			}
			if seen++; seen == evictionSample {
				break
			}
		}
		delete(table, victim)
		evicted = true
	}
	table[token] = v
	return evicted
}
