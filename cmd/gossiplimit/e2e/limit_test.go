//go:build e2e && unix

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func wantBetween(t *testing.T, what string, got, least, most int) {
	t.Helper()
	t.Logf("%s: %d", what, got)
	if got < least || got > most {
		t.Errorf("%s: want %d to %d", what, least, most)
	}
}

// logWaits logs what tells a starved machine from a wrong decision.
func logWaits(t *testing.T, nodes []*process) {
	t.Helper()
	total := func(name string) (sum int) {
		for _, p := range nodes {
			sum += p.metric(name)
		}
		return sum
	}
	t.Logf("%d checks waited, %d of them over 2 ms; %d homes were passed over; %d checks were decided alone",
		total("holds_total"), total("slow_holds_total"), total("homes_passed_over_total"), total("decided_alone_total"))
}

func TestTwentyNodesWithDefaultFlags(t *testing.T) {
	nodes := newCluster(t, ratePolicy).start(20)

	var first, second atomic.Int64
	var wg sync.WaitGroup
	pace := time.NewTicker(time.Second / 40)
	defer pace.Stop()
	for i := range 400 {
		<-pace.C
		wg.Go(func() { first.Add(int64(nodes[i%20].spend("api", "flood", 1))) })
		if i%4 == 0 {
			wg.Go(func() { second.Add(int64(nodes[i/4%20].spend("api", "second", 1))) })
		}
	}
	wg.Wait()
	wantBetween(t, "passed of 400 at 40 a second", int(first.Load()), 100, 119)
	wantBetween(t, "passed of a second client's 100 meanwhile", int(second.Load()), 100, 100)

	for _, size := range []int{1, 3, 20} {
		passed := burst(t, nodes[:size], "api", fmt.Sprint("honest", size), 100)
		wantBetween(t, fmt.Sprintf("passed of 100 at once on %d nodes", size), passed, 100, 100)
	}
	wantBetween(t, "passed of 300 at once on 1 node", burst(t, nodes[:1], "api", "one-node", 300), 100, 100)
	logWaits(t, nodes)
}

// The bound for prompt answers is 100 + 2(n - 1).
func TestFourThousandAtOnce(t *testing.T) {
	nodes := newCluster(t, ratePolicy).start(20)
	passed := make([]int, 5)
	for i := range passed {
		passed[i] = burst(t, nodes, "daily", fmt.Sprint("flood", i), 4000)
		wantBetween(t, "passed of 4,000 at once", passed[i], 100, 138)
	}
	slices.Sort(passed)
	wantBetween(t, "the median", passed[len(passed)/2], 100, 110)
	logWaits(t, nodes)
}

// A CPU limit freezes a process so. The guesses begin with a round of freezes, and a frozen
// node holds up its own guesses into the next freeze.
func TestGuessesWhileNodesFreezeInTurn(t *testing.T) {
	const freeze = 60 * time.Millisecond
	nodes := newCluster(t, "limits: [{name: login, by: token, rate: 5/day}]").start(5)
	for round := range 20 {
		var freezer sync.WaitGroup
		freezer.Go(func() {
			for i := range nodes {
				p := nodes[(round+i)%len(nodes)].cmd.Process
				stopped := p.Signal(syscall.SIGSTOP)
				time.Sleep(freeze)
				if err := errors.Join(stopped, p.Signal(syscall.SIGCONT)); err != nil {
					t.Error(err)
				}
			}
		})
		passed := burst(t, nodes, "login", fmt.Sprint("guesser", round), 100)
		freezer.Wait()
		wantBetween(t, "passed of 100 parallel guesses", passed, 5, 5)
	}
	logWaits(t, nodes)
}
