// Package local measures Node.Allow beside limiters that count in one process only.
//
//	go test -C bench/peers ./local -run '^$' -bench 'Allow/keys=100000/'
package local

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter"
	"github.com/sethvargo/go-limiter/memorystore"
	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// The names of the contenders that targets refer to.
const (
	Ours      = "gossiplimit"
	GoLimiter = "go-limiter"
	TimeRate  = "x-time-rate"
)

// Limiter is a keyed limiter with a limit for each minute.
type Limiter interface {
	// Allow reports false for an error too.
	Allow(key string) bool
	Close() error
}

// Contender makes limiters of one kind, with room for the given number of keys.
type Contender struct {
	Name string
	New  func(limit, keys int) (Limiter, error)
}

// Contenders returns ours, and then the peers.
func Contenders() []Contender {
	return []Contender{{Ours, newGossip}, {GoLimiter, newStore}, {TimeRate, newRateMap}, {"httprate", newCounter}}
}

type gossip struct{ *node.Node }

func newGossip(limit, keys int) (Limiter, error) {
	n, err := node.Start(context.Background(), node.Config{
		Policy:     &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerMinute(int64(limit))}}},
		GossipBind: "127.0.0.1:0",
		// A full table would send keys to the cheaper overflow counters.
		MaxKeys: max(node.DefaultMaxKeys, 2*keys),
		Logger:  slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	return gossip{n}, n.WaitReady(context.Background())
}

func (g gossip) Allow(key string) bool {
	d, err := g.Node.Allow(context.Background(), "api", key)
	return err == nil && d.Allowed
}

type store struct{ limiter.Store }

func newStore(limit, _ int) (Limiter, error) {
	s, err := memorystore.New(&memorystore.Config{Tokens: uint64(limit), Interval: time.Minute})
	return store{s}, err
}

func (s store) Allow(key string) bool {
	_, _, _, ok, err := s.Take(context.Background(), key)
	return err == nil && ok
}

func (s store) Close() error { return s.Store.Close(context.Background()) }

type rateMap struct {
	limit    int
	limiters sync.Map
}

func newRateMap(limit, _ int) (Limiter, error) { return &rateMap{limit: limit}, nil }

func (m *rateMap) Allow(key string) bool {
	l, ok := m.limiters.Load(key)
	if !ok {
		l, _ = m.limiters.LoadOrStore(key, rate.NewLimiter(rate.Limit(m.limit)/60, m.limit))
	}
	return l.(*rate.Limiter).Allow()
}

func (*rateMap) Close() error { return nil }

// counter does the work of httprate's middleware without its headers, and with one
// reading of the clock where that has two.
type counter struct {
	limit  int
	mu     sync.Mutex
	counts httprate.LimitCounter
}

func newCounter(limit, _ int) (Limiter, error) {
	return &counter{limit: limit, counts: httprate.NewLocalLimitCounter(time.Minute)}, nil
}

func (c *counter) Allow(key string) bool {
	now := time.Now().UTC()
	window := now.Truncate(time.Minute)
	c.mu.Lock()
	defer c.mu.Unlock()
	current, previous, err := c.counts.Get(key, window, window.Add(-time.Minute))
	used := current + int(float64(previous)*(1-now.Sub(window).Minutes()))
	return err == nil && used < c.limit && c.counts.Increment(key, window) == nil
}

func (*counter) Close() error { return nil }
