//go:build e2e && unix

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// strictLimit is the amount of the limit named "strict" in the tests' policies.
const strictLimit = 5

// guesses are clients that try to pass a strict limit. An attempt is one request to every
// node of a load, in parallel. Each client makes a few attempts over a second or two, so that
// at any instant some are new, some half spent and some spent.
type guesses struct {
	attempts atomic.Int64

	mu          sync.Mutex
	passed      map[string]int // by token
	unconfirmed int
}

// startGuessing sends guesses to the load's nodes, until the load stops.
func (l *load) startGuessing(t *testing.T) *guesses {
	const workers, attemptsEach, activeClients = 6, 4, 32
	g := &guesses{passed: map[string]int{}}
	for range workers {
		l.wg.Go(func() {
			for !l.done.Load() && !t.Failed() {
				client := g.attempts.Add(1)/attemptsEach + rand.Int64N(activeClients)
				l.mu.RLock()
				g.attempt(t, l.nodes, fmt.Sprint("guesser", client))
				l.mu.RUnlock()
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	return g
}

func (g *guesses) attempt(t *testing.T, nodes []*process, token string) {
	var requests sync.WaitGroup
	for _, p := range nodes {
		requests.Go(func() {
			a, err := fetch(context.Background(), p.Listen, "/strict/", token)
			g.mu.Lock()
			defer g.mu.Unlock()
			switch a.status {
			case http.StatusOK:
				g.passed[token]++
			case http.StatusServiceUnavailable:
				g.unconfirmed++
			case http.StatusTooManyRequests:
			default:
				t.Errorf("a guess failed at %s: status %d, %v", p.Listen, a.status, err)
			}
		})
	}
	requests.Wait()
}

func (g *guesses) awaitMore(t *testing.T, attempts int64) {
	t.Helper()
	want := g.attempts.Load() + attempts
	await(t, "the guesses go on", true, func() bool { return g.attempts.Load() >= want || t.Failed() })
}

// wantWithinLimit is called once the load has stopped. Every client tries once more, which
// shows a count that has been lost, and a new one must get its whole limit.
func (g *guesses) wantWithinLimit(t *testing.T, nodes []*process) {
	t.Helper()
	await(t, "passed for a new client", strictLimit, func() int {
		g.attempt(t, nodes, "newcomer")
		return g.passed["newcomer"]
	})
	for token := range g.passed {
		g.attempt(t, nodes, token)
	}
	most, spent, over := 0, 0, 0
	for _, passed := range g.passed {
		most = max(most, passed)
		if passed >= strictLimit {
			spent++
		}
		if passed > strictLimit {
			over++
		}
	}
	t.Logf("%d guesses were refused as unconfirmed; %d clients passed their limit", g.unconfirmed, over)
	wantAtLeast(t, "clients that reached the strict limit", spent, 10)
	wantBetween(t, "the most that one got of 5", most, strictLimit, strictLimit)
}
