// Package local measures Node.Allow beside limiters that count in one process only.
// BENCH_LIMITER chooses one, as bench/run does for each in turn.
package local

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/memorystore"
	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/bench/internal/cluster"
	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/bench/peers/internal/child"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestMain(m *testing.M) {
	child.Serve(child.Node)
	m.Run()
}

// limiter checks a key. It reports false for an error too.
type limiter func(key string) bool

// A contender makes a limiter with a limit for each minute, and room for so many keys.
type contender func(tb testing.TB, limit, keys int) limiter

var contenders = map[string]contender{
	"by-token":    gossipBy("token"), // the README's policy
	"by-key":      gossipBy("client"),
	"go-limiter":  newStore,
	"x-time-rate": newRateMap,
	"httprate":    newCounter,
}

func chosen(b *testing.B) contender {
	name := cmp.Or(os.Getenv("BENCH_LIMITER"), "by-token")
	if contenders[name] == nil {
		b.Fatalf("BENCH_LIMITER: there is no %q", name)
	}
	return contenders[name]
}

// gossipBy gives a node with two peers, which are other processes.
func gossipBy(by string) contender {
	return func(tb testing.TB, limit, keys int) limiter {
		text := fmt.Sprintf("limits: [{name: api, by: %s, rate: %d/min}]", by, limit)
		p, err := policy.Parse([]byte(text))
		load.Must(tb, err)
		room := max(node.DefaultMaxKeys, 2*keys) // a full table would send keys to the cheaper overflow counters
		c := cluster.Start(tb, 1, node.Config{Policy: p, MaxKeys: room})
		for range 2 {
			child.Start(tb, child.Spec{Policy: text, MaxKeys: room, Peers: c.Config.GossipJoin, KeyFile: c.Config.GossipKeyFile})
		}
		c.WaitMembers(3)
		n := c.Nodes[0]
		return func(key string) bool {
			d, err := n.Allow(context.Background(), "api", key)
			return err == nil && d.Allowed
		}
	}
}

func newStore(tb testing.TB, limit, _ int) limiter {
	s, err := memorystore.New(&memorystore.Config{Tokens: uint64(limit), Interval: time.Minute})
	load.Must(tb, err)
	tb.Cleanup(func() { s.Close(context.Background()) })
	return func(key string) bool {
		_, _, _, ok, err := s.Take(context.Background(), key)
		return err == nil && ok
	}
}

func newRateMap(_ testing.TB, limit, _ int) limiter {
	var limiters sync.Map
	return func(key string) bool {
		l, ok := limiters.Load(key)
		if !ok {
			l, _ = limiters.LoadOrStore(key, rate.NewLimiter(rate.Limit(limit)/60, limit))
		}
		return l.(*rate.Limiter).Allow()
	}
}

// newCounter does the work of httprate's middleware without its headers, and with one
// reading of the clock where that has two.
func newCounter(_ testing.TB, limit, _ int) limiter {
	var mu sync.Mutex
	counts := httprate.NewLocalLimitCounter(time.Minute)
	return func(key string) bool {
		now := time.Now().UTC()
		window := now.Truncate(time.Minute)
		mu.Lock()
		defer mu.Unlock()
		current, previous, err := counts.Get(key, window, window.Add(-time.Minute))
		used := current + int(float64(previous)*(1-now.Sub(window).Minutes()))
		return err == nil && used < limit && counts.Increment(key, window) == nil
	}
}
