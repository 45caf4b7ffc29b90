package plancache

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// MaxChunk is the size in bytes of the largest chunk.
	MaxChunk = 1 << 20
	// maxAge keeps a peer's figure clear of overflow. Anything so old is overdue.
	maxAge = 10 * 365 * 24 * time.Hour
)

// record is one known token in a chunk, which is a line of JSON for each. Names
// travel as bytes, since a source may give text that is not UTF-8.
type record struct {
	Digest []byte `json:"d"`
	Client []byte `json:"c,omitempty"`
	Plan   []byte `json:"p,omitempty"`
	// Age is how long ago the source answered. It needs no shared clock.
	Age   time.Duration           `json:"a"`
	Terms map[string]policy.Terms `json:"t,omitempty"`
}

// Export returns a chunk of the known tokens for a peer's Import, of at most size
// bytes and at most MaxChunk. Begin from the zero digest, and while there is more,
// go on from next. The cache keeps no state between calls. A token that alone
// would not fit in a chunk is left out, for the peer to look up.
func (c *Cache) Export(from policy.TokenDigest, size int) (chunk []byte, next policy.TokenDigest, more bool) {
	size = min(size, MaxChunk)
	for i := shardOf(from); i < shardCount; i++ {
		held, now := c.shards[i].knownFrom(from), c.now()
		for _, h := range held {
			line, err := json.Marshal(record{
				Digest: h.token[:], Client: []byte(h.account.Client), Plan: []byte(h.account.Plan),
				Age: max(0, now-h.answered), Terms: maps.Collect(h.terms.All()),
			})
			switch {
			case err != nil || len(line) >= size:
			case len(chunk)+len(line) >= size:
				return chunk, h.token, true
			default:
				chunk = append(append(chunk, line...), '\n')
			}
		}
	}
	return chunk, policy.TokenDigest{}, false
}

// Import adds the tokens of a peer's chunk that are not known here, while there
// is room, and returns how many. Each is refreshed when it would have been at the
// peer, so a new node adds no burst of lookups. A line that cannot be read is
// skipped, and the first such is the error.
func (c *Cache) Import(chunk []byte) (added int, err error) {
	if len(chunk) > MaxChunk {
		return 0, fmt.Errorf("a chunk of the plan cache has %d bytes; the most is %d", len(chunk), MaxChunk)
	}
	now := c.now()
	for line := range bytes.Lines(chunk) {
		token, e, fault := c.parseRecord(line, now)
		if fault != nil {
			err = cmp.Or(err, fmt.Errorf("a chunk of the plan cache: %w", fault))
			continue
		}
		adopted := c.shard(token).adopt(token, e, now)
		if adopted {
			added++
		}
	}
	return added, err
}

func (c *Cache) parseRecord(line []byte, now time.Duration) (token policy.TokenDigest, e *entry, err error) {
	var r record
	if err := json.Unmarshal(line, &r); err != nil {
		return token, nil, err
	}
	if len(r.Digest) != len(token) || r.Age < 0 {
		return token, nil, fmt.Errorf("a digest of %d bytes with an age of %v", len(r.Digest), r.Age)
	}
	contract := policy.Contract{Account: policy.Account{Client: string(r.Client), Plan: string(r.Plan)}, Terms: r.Terms}
	return policy.TokenDigest(r.Digest), newEntry(contract, now-min(r.Age, maxAge), c.opts.TTL), nil
}

type heldEntry struct {
	token policy.TokenDigest
	*entry
}

// knownFrom returns the known tokens from a digest on, in order.
func (s *shard) knownFrom(from policy.TokenDigest) []heldEntry {
	s.mu.RLock()
	held := make([]heldEntry, 0, len(s.known))
	for token, e := range s.known {
		if bytes.Compare(token[:], from[:]) >= 0 {
			held = append(held, heldEntry{token, e})
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(held, func(a, b heldEntry) int { return bytes.Compare(a.token[:], b.token[:]) })
	return held
}

// adopt keeps a peer's entry, unless the token is known or the table is full.
func (s *shard) adopt(token policy.TokenDigest, e *entry, now time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[token] != nil || len(s.known) >= s.maxKnown {
		return false
	}
	if _, asked := s.unknown[token]; asked {
		// The source failed here, or has since revoked the token. Its next use asks which.
		e.postpone(now)
		delete(s.unknown, token)
	}
	s.known[token] = e
	return true
}
