//go:build e2e && unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestKillHalfTheCluster(t *testing.T) {
	nodes := newCluster(t, ratePolicy).start(10)
	living, doomed := nodes[:5], nodes[5:]
	traffic := startLoad(t, nodes)
	for _, p := range doomed {
		p.spend("daily", "alice", 12)
	}
	traffic.awaitMore(t, 500)
	// What a node has not yet sent dies with it, so these are given time to send.
	passed := traffic.stop()
	awaitUsed(t, living, "bulk", "steady", passed)
	awaitUsed(t, living, "daily", "alice", 60)

	traffic = startLoad(t, living)
	for _, p := range doomed {
		p.kill()
	}
	killed := time.Now()
	var left int
	var slowest time.Duration
	for range 100 {
		began := time.Now()
		left += living[0].spend("daily", "alice", 1)
		slowest = max(slowest, since(began))
	}
	wantBetween(t, "passed of the 40 that the dead left", left, 40, 40)
	// A check that waited for the dead to be declared would take several seconds.
	wantBetween(t, "slowest check, in ms", int(slowest.Milliseconds()), 0, 2000)
	awaitWhole(t, living)
	t.Logf("the dead were declared after %v", since(killed))
	// Busy processes take over 1.8 ms to answer, so the guarantee is twice the limit. Five that
	// did not share would admit 500.
	wantBetween(t, "passed of a new flood", burst(t, living, "daily", "flood", 500), 100, 200)
	passed += traffic.stop()
	awaitUsed(t, living, "bulk", "steady", passed)
	awaitUsed(t, living, "daily", "alice", 100)
	t.Logf("every survivor counts the %d requests that passed", passed)
}

func TestStopAndContinue(t *testing.T) {
	nodes := newCluster(t, ratePolicy).start(5)
	frozen, others := nodes[0], nodes[1:]
	traffic := startLoad(t, nodes)
	traffic.awaitMore(t, 300)
	traffic.sendTo(others)
	frozen.signal(syscall.SIGSTOP)
	wantBetween(t, "passed of 150 while a node is frozen", others[0].spend("daily", "alice", 150), 100, 100)
	awaitWhole(t, others)
	traffic.awaitMore(t, 300)

	frozen.signal(syscall.SIGCONT)
	continued := time.Now()
	traffic.sendTo(nodes)
	awaitUsed(t, nodes, "daily", "alice", 100)
	awaitWhole(t, nodes)
	t.Logf("declared dead, and back with the others' counts %v after SIGCONT", since(continued))
	wantBetween(t, "passed there for a client that had used its limit", frozen.spend("daily", "alice", 10), 0, 0)
	traffic.awaitMore(t, 300)
	passed := traffic.stop()
	awaitUsed(t, nodes, "bulk", "steady", passed)
	t.Logf("every node counts the %d requests that passed", passed)
}

// Guessers try a strict limit on every node that is up. It may refuse them during a fault.
func TestStrictLimitThroughAFreezeAJoinAndACrash(t *testing.T) {
	c := newCluster(t, ratePolicy+"  - {name: strict, match: {path: /strict/}, by: token, rate: 5/day, strict: true}\n")
	nodes := c.start(4)
	traffic := startLoad(t, nodes)
	guesses := traffic.startGuessing(t)
	for _, p := range nodes {
		guesses.awaitMore(t, 100)
		p.signal(syscall.SIGSTOP)
		time.Sleep(400 * time.Millisecond) // longer than any check waits
		p.signal(syscall.SIGCONT)
	}

	nodes = append(nodes, c.join(nodes))
	traffic.sendTo(nodes)
	guesses.awaitMore(t, 200)

	// What a node has admitted and not yet sent dies with it, so this one is only a home by then.
	doomed, nodes := nodes[0], nodes[1:]
	traffic.sendTo(nodes)
	awaitUsed(t, nodes, "daily", "last", doomed.spend("daily", "last", 1))
	doomed.kill()
	awaitWhole(t, nodes)
	guesses.awaitMore(t, 200)
	traffic.stop()
	guesses.wantWithinLimit(t, nodes)
}

func TestReplaceEveryNodeUnderLoad(t *testing.T) {
	c := newCluster(t, ratePolicy)
	nodes := c.start(5)
	nodes[0].spend("daily", "alice", 100)
	awaitUsed(t, nodes, "daily", "alice", 100)
	traffic := startLoad(t, nodes)
	for i, old := range nodes {
		traffic.awaitMore(t, 200)
		nodes[i] = c.join(nodes)
		if nodes[i].spend("daily", "alice", 1) != 0 {
			t.Error("a new node gave a fresh quota")
		}
		traffic.sendTo(nodes)
		terminate(t, old)
	}
	traffic.awaitMore(t, 200)
	passed := traffic.stop()
	awaitUsed(t, nodes, "bulk", "steady", passed)
	awaitWhole(t, nodes)
	t.Logf("5 nodes replaced, and every new one counts the %d requests that passed", passed)
}

func TestRestartEveryNodeThreeTimes(t *testing.T) {
	c, dirs := newCluster(t, ratePolicy), []string{t.TempDir(), t.TempDir(), t.TempDir()}
	start := func() (nodes []*process) {
		for _, dir := range dirs {
			nodes = append(nodes, c.join(nodes, "-state-dir", dir))
		}
		awaitWhole(t, nodes)
		return nodes
	}
	nodes, passed := start(), 0
	for restart := 1; restart <= 3; restart++ {
		for _, p := range nodes {
			passed += p.spend("bulk", "steady", 100)
			p.spend("daily", "alice", 10)
		}
		terminate(t, nodes...)
		nodes = start()
		awaitUsed(t, nodes, "bulk", "steady", passed)
		awaitUsed(t, nodes, "daily", "alice", 30*restart)
		wantBetween(t, fmt.Sprintf("usage after restart %d", restart), passed, 300*restart, 300*restart)
	}
	wantBetween(t, "passed of the 10 that were left", nodes[0].spend("daily", "alice", 50), 10, 10)
}

func TestKillDuringASnapshot(t *testing.T) {
	dir := t.TempDir()
	c := newCluster(t, ratePolicy, "-state-dir", dir, "-snapshot-interval", "1ms")
	writing := func() bool {
		_, err := os.Stat(filepath.Join(dir, "snapshot.tmp"))
		return err == nil
	}
	const keys, written = 5000, `snapshots_total{result="written"}`
	p := c.join(nil)
	for i := range keys { // so that a snapshot takes a while
		p.spend("daily", fmt.Sprint(i), 1)
	}
	kills, passed := 0, 0
	for hits := 0; hits < 5; {
		if kills++; kills > 200 {
			t.Fatalf("only %d kills came during a snapshot", hits)
		}
		passed += p.spend("bulk", "steady", 10)
		saved := p.metric(written) + 2
		await(t, "a snapshot of the latest counts", true, func() bool { return p.metric(written) >= saved })
		for deadline := time.Now().Add(time.Second); !writing() && time.Now().Before(deadline); {
			time.Sleep(100 * time.Microsecond)
		}
		if p.kill(); writing() {
			hits++
		}
		p = c.join(nil)
		if used, kept := p.used("bulk", "steady"), p.metric("keys"); used != passed || kept != keys+1 {
			t.Fatalf("after kill %d: %d used and %d keys, want %d and %d", kills, used, kept, passed, keys+1)
		}
		if strings.Contains(p.log(), "without the snapshot") {
			t.Fatal("the kill damaged the snapshot")
		}
	}
	t.Logf("usage was kept exactly over %d kills, of which 5 cut a snapshot short", kills)
}
