package node

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// liveJoin starts a node, and wants a policy in force by the time it is ready.
func liveJoin(t *testing.T, cfg Config, want int64, seeds ...*rig) *rig {
	t.Helper()
	r := startRig(t, cfg, seeds...)
	if err := r.WaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}
	liveWant(t, want, r)
	r.follow(true) // whatever it has to say to the cluster is now said
	liveWant(t, want, r)
	return r
}

func TestStartingIsNoChange(t *testing.T) {
	t.Parallel()
	first := startRig(t, liveFile(t, 10))
	liveSet(t, first, liveText(50))
	cfg := liveFile(t, 10)
	// However long the policy takes to prepare, the node is not ready without it.
	cfg.AcceptPolicy = func(*policy.Compiled) error { time.Sleep(100 * time.Millisecond); return nil }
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

func TestRollingDeploy(t *testing.T) {
	t.Parallel()
	inCode := func(t *testing.T, amount int64) Config { return Config{Policy: rigParse(t, liveText(amount))} }
	for name, with := range map[string]func(*testing.T, int64) Config{"file": liveFile, "code": inCode} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old := startRig(t, with(t, 10))
			liveSet(t, old, liveText(50))
			fresh := liveJoin(t, with(t, 20), 20, old)
			liveAwait(t, 20, old)
			straggler := liveJoin(t, with(t, 10), 20, old, fresh)
			liveSet(t, old, liveText(60))
			liveAwait(t, 60, fresh, straggler)
			liveJoin(t, with(t, 20), 60, fresh)
			if got := old.metric("policy_changes_total", "applied"); got != 3 {
				t.Errorf("%v changes, want 3", got)
			}
		})
	}
}

func TestRollbackTakesEffectOnceEveryMemberHasIt(t *testing.T) {
	t.Parallel()
	cfg := liveFile(t, 10)
	newer := startRig(t, cfg)
	liveWrite(t, cfg.PolicyFile, liveText(20))
	liveAwait(t, 20, newer)

	cfg = liveFile(t, 10)
	cfg.rollbackAfter = 40 * time.Millisecond
	back := liveJoin(t, cfg, 20, newer)
	time.Sleep(10 * cfg.rollbackAfter) // nothing may happen
	liveWant(t, 20, newer, back)
	newer.mustClose()
	liveAwait(t, 10, back)
}

func TestLosingTheEditedNodeIsNoRollback(t *testing.T) {
	t.Parallel()
	cfg := liveFile(t, 10)
	cfg.rollbackAfter = 40 * time.Millisecond
	untouched := startRig(t, cfg)
	edited := liveJoin(t, liveFile(t, 20), 20, untouched)
	liveAwait(t, 20, untouched)
	edited.mustClose()
	awaitEqual(t, "members", 1, untouched.Members)
	time.Sleep(10 * cfg.rollbackAfter) // nothing may happen
	liveWant(t, 20, untouched)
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

	// Another node's file is edited. This node then restarts alone, with its old one.
	other := liveJoin(t, liveFile(t, 30), 30, r)
	liveAwait(t, 30, r)
	other.mustClose()
	cfg.rollbackAfter = 40 * time.Millisecond
	restart(10, 30)
	time.Sleep(10 * cfg.rollbackAfter) // nothing may happen
	liveWant(t, 30, r)
}

func TestChangeOutlivesACrash(t *testing.T) {
	t.Parallel()
	cfg := liveFile(t, 10)
	cfg.StateDir, cfg.SnapshotInterval = t.TempDir(), time.Hour
	r := startRig(t, cfg)
	liveSet(t, r, liveText(50))
	awaitEqual(t, "a snapshot", true, func() bool { return r.metric("snapshots_total", "written") > 0 })
	cfg.StateDir = folderWithSnapshot(t, storedSnapshot(t, cfg.StateDir))
	liveJoin(t, cfg, 50)
}

func TestLateFileDoesNotUndoTheAPI(t *testing.T) {
	t.Parallel()
	early, late := liveFile(t, 10), liveFile(t, 10)
	a := startRig(t, early)
	b := liveJoin(t, late, 10, a)
	liveWrite(t, early.PolicyFile, liveText(20))
	liveAwait(t, 20, a, b)
	liveSet(t, a, liveText(50))
	liveAwait(t, 50, b)
	liveWrite(t, late.PolicyFile, liveText(20))
	awaitEqual(t, "the own version", a.PolicyInfo().OwnVersion, func() string { return b.PolicyInfo().OwnVersion })
	liveWant(t, 50, a, b)
	liveWrite(t, late.PolicyFile, liveText(10))
	liveAwait(t, 10, a, b)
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

func TestOnlyTheLatestFilesAreRemembered(t *testing.T) {
	t.Parallel()
	var r *revision
	for i := range int64(rememberedFiles + 1) {
		r = r.then([]byte(liveText(i)), SourceFile, 1)
	}
	knows := func(i int64) bool { return r.knows(versionOf([]byte(liveText(i)))) }
	if len(r.Files) != rememberedFiles || knows(0) || !knows(1) || !knows(rememberedFiles) {
		t.Errorf("got %v", r.Files)
	}
}

// liveHistories returns what some nodes hold after changes, starts and meetings.
func liveHistories(rng *rand.Rand) []*revision {
	nodes := make([]*revision, 4)
	for range 1 + rng.IntN(20) {
		i, from := rng.IntN(len(nodes)), nodes[rng.IntN(len(nodes))]
		text, at := []byte(liveText(rng.Int64N(4))), 1+rng.Int64N(10)
		switch kind := []string{"start", "hear", SourceFile, SourceAPI}[rng.IntN(4)]; {
		case nodes[i] == nil || kind == "start":
			nodes[i] = (*revision)(nil).then(text, SourceFile, at)
			nodes[i].Presumed = true
		case kind != "hear":
			nodes[i] = nodes[i].then(text, kind, at)
		case from != nil:
			nodes[i] = nodes[i].merge(from)
		}
	}
	return nodes
}

// Nodes write back what they merge. That must come to rest even if each sees only
// the write just before its turn.
func TestRevisionsConverge(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3000) {
		nodes := liveHistories(rand.New(rand.NewPCG(seed, 0)))
		var stored *revision
		for quiet, turn := 0, 0; quiet < len(nodes); turn++ {
			if turn > 100 {
				t.Fatalf("seed %d: the nodes keep writing", seed)
			}
			i := turn % len(nodes)
			if stored != nil {
				nodes[i] = nodes[i].merge(stored)
			}
			if quiet++; nodes[i] != stored {
				stored, quiet = new(*nodes[i]), 0
			}
		}
	}
}
