package plancache

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	shardCount = 64
	// These cap one shard's tables.
	maxKnown   = 500_000 / shardCount
	maxUnknown = 100_000 / shardCount
	// evictionSample is how many entries compete to be evicted.
	evictionSample = 8
)

// shardOf keeps the order of digests, which Export follows.
func shardOf(token policy.TokenDigest) int { return int(token[0]) * shardCount / 256 }

// entry is what is known of a token. The zero entry is that of a token never seen.
type entry struct {
	answer  Answer
	account policy.Account
	terms   compiled.TermsTable
	// answered is when the source gave the account, to this cache or to a peer's.
	answered time.Duration
	// due is from when a use of the token starts a lookup.
	due time.Duration
}

// flight is a lookup that is queued or running. The zero flight is none.
type flight struct {
	began time.Duration
	done  chan struct{} // closed when it ends
}

// shard keeps the tokens that have an account apart from the rest, so that made-up
// tokens can evict only each other. A token is in at most one of the two tables.
//
// Plain maps give a quicker hit than a cache library, and Export sorts one shard at a time.
type shard struct {
	mu             sync.RWMutex
	known, unknown table
	// The lanes cap flights.
	flights map[policy.TokenDigest]flight
}

func newShard() shard {
	return shard{known: table{}, unknown: table{}, flights: map[policy.TokenDigest]flight{}}
}

func (s *shard) get(token policy.TokenDigest) entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if e := s.find(token); e != nil {
		return *e
	}
	return entry{}
}

// find returns nil for a token in neither table. The caller holds mu.
func (s *shard) find(token policy.TokenDigest) *entry {
	if e := s.known[token]; e != nil {
		return e
	}
	return s.unknown[token]
}

// begin has the token's one lookup queued, if it is due and not under way. It returns
// that, if there is one to wait for.
func (s *shard) begin(token policy.TokenDigest, now time.Duration, enqueue func(_ policy.TokenDigest, known bool) bool) flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.find(token)
	if e != nil && now < e.due {
		return flight{}
	}
	known := e != nil && e.answer == Found
	if known {
		e.due = now + retryDelay // so that hits meanwhile need only the read lock
	}
	if s.flights[token].done == nil && enqueue(token, known) {
		s.flights[token] = flight{began: now, done: make(chan struct{})}
	}
	return s.flights[token]
}

// end records the outcome of the token's lookup, and wakes those who wait for it.
func (s *shard) end(token policy.TokenDigest, e *entry) {
	s.put(token, e)
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.flights[token].done)
	delete(s.flights, token)
}

// put records what the source has said of a token.
func (s *shard) put(token policy.TokenDigest, e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch last := s.find(token); {
	case e.answer == Pending && last != nil:
		last.due = e.due // a failure leaves the last answer standing
	case e.answer == Found:
		delete(s.unknown, token)
		s.known.put(token, e, maxKnown)
	default:
		delete(s.known, token)
		s.unknown.put(token, e, maxUnknown)
	}
}

// adopt keeps a peer's entry, unless the token is known or the table is full.
func (s *shard) adopt(token policy.TokenDigest, e *entry) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[token] != nil || len(s.known) >= maxKnown {
		return false
	}
	if s.unknown[token] != nil {
		// The source failed here, or has since revoked the token. Its next use asks which.
		e.due = 0
		delete(s.unknown, token)
	}
	s.known[token] = e
	return true
}

// knownFrom returns the known tokens from a digest on, in order.
func (s *shard) knownFrom(from policy.TokenDigest) []policy.TokenDigest {
	s.mu.RLock()
	tokens := slices.Collect(maps.Keys(s.known))
	s.mu.RUnlock()
	compare := func(a, b policy.TokenDigest) int { return bytes.Compare(a[:], b[:]) }
	slices.SortFunc(tokens, compare)
	first, _ := slices.BinarySearchFunc(tokens, from, compare)
	return tokens[first:]
}

func (s *shard) countKnown() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.known)
}

type table map[policy.TokenDigest]*entry

// put stores e, and in a full table first evicts the longest overdue of a few
// entries. Use renews an entry, so this comes close to evicting the least
// recently used without a write on every hit.
func (t table) put(token policy.TokenDigest, e *entry, limit int) {
	if t[token] == nil && len(t) >= limit {
		var victim policy.TokenDigest
		seen := 0
		for candidate, held := range t {
			if seen == 0 || held.due < t[victim].due {
				victim = candidate
			}
			seen++
			if seen == evictionSample {
				break
			}
		}
		delete(t, victim)
	}
	t[token] = e
}
