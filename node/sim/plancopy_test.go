package sim

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// tinyCache has tokens of one byte, in order, and exports one at a time. It cannot read a 0.
type tinyCache []byte

func (c *tinyCache) Export(from policy.TokenDigest, _ int) (chunk []byte, next policy.TokenDigest) {
	i, _ := slices.BinarySearch(*c, from[0])
	if i+1 < len(*c) {
		next[0] = (*c)[i+1]
	}
	return (*c)[i:min(i+1, len(*c))], next
}

func (c *tinyCache) Import(chunk []byte) (added int, err error) {
	for _, token := range chunk {
		if token == 0 {
			return added, errors.New("damaged")
		}
		if i, known := slices.BinarySearch(*c, token); !known {
			*c, added = slices.Insert(*c, i, token), added+1
		}
	}
	return added, nil
}

func TestAPlanCacheIsCopiedUntilAPeerAddsNothing(t *testing.T) {
	c := throttleCluster(t, 7, 1, "limits: [{name: api, rate: 1/min}]")
	// The first peer is dead, the second has an empty cache, and the fifth adds nothing.
	for i, cache := range []tinyCache{{7}, {}, {0, 1, 2}, {2, 3}, {1, 3}, {9}} {
		c.members[i+1].replica.SharePlans(&cache)
	}
	c.Crash(1)
	var own tinyCache
	m, ended := c.members[0], false
	copying := m.replica.SharePlans(&own)
	m.poll(time.Minute, func() bool { return copying.Step(m.now()) }, func() { ended = true })
	c.Run(3 * time.Second)
	copying.Abandon()
	if want := (tinyCache{1, 2, 3}); !ended || !slices.Equal(own, want) {
		t.Errorf("ended %v with %v, want %v", ended, own, want)
	}
}
