package plancache

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// maxChunk is the size in bytes of the largest chunk.
	maxChunk = 1 << 20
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
// bytes and at most maxChunk. Begin from the zero digest, and go on from next
// until that is zero again. The cache keeps no state between calls. A token that alone
// would not fit in a chunk is left out, for the peer to look up.
func (c *Cache) Export(from policy.TokenDigest, size int) (chunk []byte, next policy.TokenDigest) {
	size = min(size, maxChunk)
	for i := shardOf(from); i < shardCount; i++ {
		for _, token := range c.shards[i].knownFrom(from) {
			e := c.shards[i].get(token)
			line, err := json.Marshal(record{
				Digest: token[:], Client: []byte(e.account.Client), Plan: []byte(e.account.Plan),
				Age: c.now() - e.answered, Terms: maps.Collect(e.terms.All()),
			})
			if e.answer != Found || err != nil || len(line) >= size {
				continue
			}
			if len(chunk)+len(line) >= size {
				return chunk, token
			}
			chunk = append(append(chunk, line...), '\n')
		}
	}
	return chunk, policy.TokenDigest{}
}

// Import adds the tokens of a peer's chunk that are not known here, while there
// is room, and returns how many. Each is refreshed when it would have been at the
// peer, so a new node adds no burst of lookups. A line that cannot be read is
// skipped, and the first such is the error.
func (c *Cache) Import(chunk []byte) (added int, err error) {
	if len(chunk) > maxChunk {
		return 0, fmt.Errorf("a chunk of the plan cache has %d bytes; the most is %d", len(chunk), maxChunk)
	}
	now := c.now()
	for line := range bytes.Lines(chunk) {
		token, e, fault := c.parseRecord(line, now)
		if fault != nil {
			err = cmp.Or(err, fmt.Errorf("a chunk of the plan cache: %w", fault))
			continue
		}
		if c.shards[shardOf(token)].adopt(token, e) {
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
	return policy.TokenDigest(r.Digest), c.foundAt(now-min(r.Age, maxAge), contract), nil
}
