package node

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestLoneNodeIsAnExactLimiter(t *testing.T) {
	t.Parallel()
	r := startRig(t, Config{})
	if !r.Ready() || r.Members() != 1 || r.WaitReady(t.Context()) != nil {
		t.Fatalf("ready: %v, with %d members", r.Ready(), r.Members())
	}
	if got := burstOn([]*rig{r}, "api", "alice", 300); got != 100 {
		t.Errorf("%d admitted, want 100", got)
	}
	if d, err := r.Allow(t.Context(), "api", "alice"); err != nil || d.Reason != ReasonLimited || d.RetryAfter <= 0 {
		t.Errorf("past the limit: %+v, %v", d, err)
	}
	if d, err := r.Allow(t.Context(), "api", "bob"); err != nil || !d.Allowed || d.Remaining != 99 {
		t.Errorf("another client: %+v, %v", d, err)
	}
}

// burstOn makes checks all at once, spread over the nodes, and returns how many were admitted.
func burstOn(rigs []*rig, limit, key string, checks int) int64 {
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for i := range checks {
		wg.Go(func() { admitted.Add(rigs[i%len(rigs)].spend(limit, key, 1)) })
	}
	wg.Wait()
	return admitted.Load()
}

func TestNodesShareALimit(t *testing.T) {
	t.Parallel()
	rigs := startRigs(t, 4, Config{})
	flood := burstOn(rigs, "api", "flood", 600)
	// On a busy machine answers take over 1.8 ms, so this is the bound for slow ones. The
	// simulator tests the other. Nodes that did not share would admit 400.
	if flood < 90 || flood > 200 {
		t.Errorf("a flood got %d, want 90 to 200", flood)
	}
	awaitUsed(t, "api", "flood", flood, rigs...)
	for _, size := range []int{1, 4} {
		if got := burstOn(rigs[:size], "api", fmt.Sprint("honest", size), 100); got != 100 {
			t.Errorf("an honest burst on %d nodes got %d of 100", size, got)
		}
	}
	if got := burstOn(rigs, "exact", "flood", 100); got != 10 {
		t.Errorf("a strict limit of 10 admitted %d", got)
	}
}

func TestJoinCatchesUpBeforeReady(t *testing.T) {
	t.Parallel()
	const keys = 3000
	donor := startRig(t, Config{})
	donor.spend("api", "alice", 100)
	for i := range keys {
		donor.spend("bulk", fmt.Sprint(i), 1+i%3)
	}
	joiner := startRig(t, Config{}, donor)
	if err := joiner.WaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}
	for i := range keys {
		joiner.wantUsed("bulk", fmt.Sprint(i), int64(1+i%3))
	}
	if joiner.spend("api", "alice", 1) != 0 {
		t.Error("the new node gave a fresh quota")
	}
}

func TestNoSeedStartsAloneAndJoinsLater(t *testing.T) {
	t.Parallel()
	seed := startRig(t, Config{})
	seed.spend("api", "alice", 30)
	var linked atomic.Bool
	late := startRig(t, Config{reachable: func(string) bool { return linked.Load() }}, seed)
	late.awaitReady()
	if late.Members() != 1 || late.logged("starting alone and still trying") != 1 {
		t.Fatalf("%d members; want 1, and a warning", late.Members())
	}
	if got := late.spend("api", "alice", 20); got != 20 {
		t.Errorf("%d of 20 admitted while alone", got)
	}
	linked.Store(true)
	awaitUsed(t, "api", "alice", 50, seed, late)
}

func TestReadyTimeoutServesAnyway(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	seed, began := startBare(t, mute{}), time.Now()
	r := startRig(t, Config{GossipJoin: []string{seed.Addr()}, ReadyTimeout: timeout, MaxHold: time.Millisecond})
	if got := r.spend("api", "alice", 1); got != 1 {
		t.Error("a node that is catching up refused a new client")
	}
	r.awaitReady()
	if took := time.Since(began); took < timeout || r.logged("raise -ready-timeout") != 1 {
		t.Errorf("ready after %v; want %v or more, and a warning", took, timeout)
	}
}

func TestWaitReadyEndsWithItsContextOrTheNode(t *testing.T) {
	t.Parallel()
	r := startRig(t, Config{GossipJoin: []string{startBare(t, mute{}).Addr()}, ReadyTimeout: time.Hour})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := r.WaitReady(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	r.mustClose()
	if err := r.WaitReady(t.Context()); !errors.Is(err, ErrClosed) || r.Ready() {
		t.Errorf("got %v, want ErrClosed", err)
	}
}

func TestWaitingCheckHonoursItsContext(t *testing.T) {
	t.Parallel()
	rigs := startRigs(t, 2, Config{})
	r, heal := rigs[0], sever(rigs[:1], rigs[1:])
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		_, err := r.Allow(ctx, "exact", "alice")
		ended <- err
	}()
	awaitEqual(t, "waiting checks", 1, func() int { return r.engine.Stats(r.now()).Waiting })
	if r.spend("api", "bob", 1) != 1 {
		t.Error("another key was refused meanwhile")
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	heal()
	r.wantUsed("exact", "alice", 0)
}

func TestDeadPeerFailsNoCheck(t *testing.T) {
	t.Parallel()
	rigs := startRigs(t, 3, Config{MaxHold: 20 * time.Millisecond})
	rigs[2].spend("api", "alice", 20)
	awaitUsed(t, "api", "alice", 20, rigs...)
	defer sever(rigs[:2], rigs[2:])()
	if got := rigs[0].spend("api", "alice", 100); got != 80 {
		t.Errorf("%d admitted, want the 80 that the dead peer left", got)
	}
	rigs[0].awaitLog("some members do not answer")
}

func TestBrokenLinkIsBridged(t *testing.T) {
	t.Parallel()
	rigs := startRigs(t, 3, Config{MaxHold: NoHold, SyncInterval: 50 * time.Millisecond})
	defer sever(rigs[:1], rigs[1:2])()
	awaitUsed(t, "api", "alice", rigs[0].spend("api", "alice", 7)+rigs[1].spend("api", "alice", 5), rigs...)
}

func TestSlowPeersAreToldAHoldThatTheFlagTakes(t *testing.T) {
	t.Parallel()
	const warning = "set -max-hold "
	// No real round trip fits a microsecond. Each strict check measures one.
	rigs := startRigs(t, 2, Config{MaxHold: time.Microsecond})
	rigs[0].spend("exact", "alice", 10)
	rigs[0].awaitLog(warning)
	if peer := rigs[0].Status().Members[1]; peer.RoundTripSeconds <= 0 {
		t.Errorf("the peer is %+v", peer)
	}
	named := regexp.MustCompile(warning + `([^" ]+)`).FindStringSubmatch(rigs[0].output.String())[1]
	if cfg, err := parseNodeFlags(Config{}, "", "-max-hold "+named); err != nil || cfg.MaxHold <= time.Microsecond {
		t.Errorf("the warning names %q, which is no longer hold: %v", named, err)
	}
}

func TestFullTableDrawsAWarning(t *testing.T) {
	t.Parallel()
	r := startRig(t, Config{MaxKeys: 100})
	r.spend("api", "blocked", 100)
	for i := range 1000 {
		r.spend("api", fmt.Sprint("made-up-", i), 1)
	}
	if r.spend("api", "blocked", 1) != 0 {
		t.Error("made-up keys freed a client that was over its limit")
	}
	r.awaitLog("problem=table_full")
}
