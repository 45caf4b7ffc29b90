package node

import (
	"bytes"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
)

// liveJoin starts a node, and wants a policy in force by the time it is ready.
func liveJoin(t *testing.T, cfg Config, want int64, seeds ...*rig) *rig {
	t.Helper()
	r := startRig(t, cfg, seeds...)
	if err := r.WaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}
	liveWant(t, want, r)
	r.replica.Settings.Settle(r.now()) // whatever it has to say to the cluster is now said
	liveWant(t, want, r)
	return r
}

func TestStartingIsNoChange(t *testing.T) {
	t.Parallel()
	first := startRig(t, liveFile(t, 10))
	liveSet(t, first, liveText(50))
	cfg := liveFile(t, 10)
	// However long the policy takes to prepare, the node is not ready without it.
	cfg.AcceptPolicy = func(*compiled.Policy) error { time.Sleep(100 * time.Millisecond); return nil }
	second := liveJoin(t, cfg, 50, first)
	second.awaitLog("not its own")
	if _, found := liveProblem(second, "policy_not_own"); !found {
		t.Error("the status does not say that the file is not in force")
	}
	liveWant(t, 50, first)

	if err := second.ReloadPolicy(); err != nil {
		t.Fatal(err)
	}
	liveAwait(t, 10, first, second)
}

func TestRestartsWithAStateDir(t *testing.T) {
	t.Parallel()
	cfg := liveFile(t, 10)
	cfg.StateDir = t.TempDir()
	r := startRig(t, cfg)
	r.spend("api", "alice", 3)
	restart := func(file, want int64) {
		t.Helper()
		r.mustClose()
		liveWrite(t, cfg.PolicyFile, liveText(file))
		r = liveJoin(t, cfg, want)
		r.wantUsed("api", "alice", 3)
	}
	liveSet(t, r, liveText(50))
	restart(10, 50)
	restart(20, 20)
	restart(10, 10) // a rollback
	liveSet(t, r, liveText(60))
	restart(10, 60)
}

func TestChangeOutlivesACrash(t *testing.T) {
	t.Parallel()
	cfg := liveFile(t, 10)
	cfg.StateDir, cfg.SnapshotInterval = t.TempDir(), time.Hour
	r := startRig(t, cfg)
	liveSet(t, r, liveText(50))
	awaitEqual(t, "a snapshot with the change", true, func() bool {
		return r.metric("snapshots_total", "written") > 0 && bytes.Contains(storedSnapshot(t, cfg.StateDir), []byte("rate: 50/"))
	})
	cfg.StateDir = folderWithSnapshot(t, storedSnapshot(t, cfg.StateDir))
	liveJoin(t, cfg, 50)
}

func TestLoneStarterMeetsTheCluster(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ file, want int64 }{"last": {20, 50}, "superseded": {10, 50}, "new": {30, 30}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := liveFile(t, 10)
			cluster := startRig(t, cfg)
			liveWrite(t, cfg.PolicyFile, liveText(20))
			if err := cluster.ReloadPolicy(); err != nil {
				t.Fatal(err)
			}
			liveSet(t, cluster, liveText(50))
			lone := liveJoin(t, liveFile(t, c.file), c.file)
			// This one has heard only from the lone node when it sets its file against it.
			stale := liveJoin(t, liveFile(t, 20), 20, lone)
			liveAwait(t, 20, lone)
			bridge := startRig(t, liveFile(t, 20), cluster, lone)
			liveAwait(t, c.want, cluster, lone, stale, bridge)
			awaitEqual(t, "one document", true, func() bool {
				a, b := cluster.engine.Documents()[0], lone.engine.Documents()[0]
				return a.Stamp == b.Stamp && a.Author == b.Author
			})
			liveWant(t, c.want, lone, cluster)
			if got := cluster.metric("policy_changes_total", "applied"); c.want == 50 && got != 2 {
				t.Errorf("the cluster's policy changed %v times, want only its own 2", got)
			}
		})
	}
}

func TestStoppedCanaryTakesItsPolicyAlong(t *testing.T) {
	t.Parallel()
	stays := startRig(t, liveFile(t, 100))
	canary := liveJoin(t, liveFile(t, 1), 1, stays)
	liveAwait(t, 1, stays)
	canary.mustClose()
	liveAwait(t, 100, stays)
}
