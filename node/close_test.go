package node

import (
	"errors"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestCloseHandsOverUnsentCounts(t *testing.T) {
	t.Parallel()
	stays := startRig(t, Config{})
	leaves := startRig(t, Config{SyncInterval: time.Hour}, stays)
	awaitFormed(t, stays, leaves)
	leaves.spend("bulk", "alice", 7)
	stays.wantUsed("bulk", "alice", 0)
	leaves.mustClose()
	stays.wantUsed("bulk", "alice", 7)
	awaitEqual(t, "members", 1, stays.Members)
	if stays.logged("lost a member")+leaves.logged("leaving before") != 0 {
		t.Error("a clean leave drew a warning")
	}
}

func TestScaleDownIsNoPartition(t *testing.T) {
	t.Parallel()
	deny := rigParse(t, "limits: [{name: api, by: token, rate: 100/hour, on_partition: deny}]")
	rigs := startRigs(t, 3, Config{Policy: deny, ClusterSize: 3})
	rigs[2].mustClose()
	rigs[1].mustClose()
	awaitEqual(t, "members", 1, rigs[0].Members)
	if got := rigs[0].spend("api", "alice", 150); got != 100 {
		t.Errorf("the last node admitted %d, want 100", got)
	}
}

func TestCloseIsSafeBesideChecksAndLeavesNoGoroutine(t *testing.T) {
	before := goleak.IgnoreCurrent()
	first := startRig(t, Config{StateDir: t.TempDir(), SnapshotInterval: 10 * time.Millisecond})
	rigs := []*rig{first, startRig(t, Config{}, first), startRig(t, Config{}, first)}
	awaitFormed(t, rigs...)
	var wg sync.WaitGroup
	for _, r := range rigs {
		for _, limit := range []string{"api", "exact", "bulk"} {
			wg.Go(func() {
				for ; ; time.Sleep(100 * time.Microsecond) {
					if _, err := r.Allow(t.Context(), limit, "alice"); err != nil {
						if !errors.Is(err, ErrClosed) {
							t.Errorf("a check failed with %v, want ErrClosed", err)
						}
						return
					}
				}
			})
		}
	}
	awaitEqual(t, "checks are running", true, func() bool { return first.used("bulk", "alice") > 50 })
	for _, r := range rigs {
		for range 3 {
			wg.Go(func() {
				if err := r.Close(); err != nil {
					t.Error(err)
				}
			})
		}
	}
	wg.Wait()
	first.mustClose()
	if families, err := first.registry.Gather(); err != nil || len(families) != 0 || first.Ready() {
		t.Errorf("after Close: %d metrics, error %v, ready %v", len(families), err, first.Ready())
	}
	goleak.VerifyNone(t, append(probing, before)...)
}

func TestCloseMeetsItsDeadlineWithADeadPeer(t *testing.T) {
	t.Parallel()
	rigs := startRigs(t, 2, Config{LeaveTimeout: 200 * time.Millisecond})
	r := rigs[0]
	sever(rigs[:1], rigs[1:])
	r.spend("bulk", "alice", 5)
	var waiter sync.WaitGroup
	t.Cleanup(waiter.Wait)
	waiter.Go(func() {
		if d, _ := r.Allow(t.Context(), "exact", "alice"); d.Allowed {
			t.Error("a strict check was admitted with no peer's answer")
		}
	})
	awaitEqual(t, "waiting checks", 1, func() int { return r.engine.Stats(r.now()).Waiting })
	began := time.Now()
	r.mustClose()
	// Waiting for the strict check, or for the peer to be declared dead, takes longer.
	if took := time.Since(began); took > 3*time.Second {
		t.Errorf("Close took %v", took)
	}
	if r.logged("leaving before every peer has confirmed") != 1 {
		t.Error("no warning that counts may be lost")
	}
}
