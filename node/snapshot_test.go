package node

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/statedir"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport"
)

func TestUsageOutlivesAStopOfEveryNode(t *testing.T) {
	t.Parallel()
	dirs := []string{t.TempDir(), t.TempDir()}
	for run := range int64(3) {
		a := startRig(t, Config{StateDir: dirs[0]})
		a.wantUsed("api", "alice", 15*run)
		b := startRig(t, Config{StateDir: dirs[1]}, a)
		awaitFormed(t, a, b)
		b.wantUsed("api", "alice", 15*run)
		a.spend("api", "alice", 10)
		b.spend("api", "alice", 5)
		b.mustClose()
		a.mustClose()
	}
}

func storedSnapshot(t *testing.T, dir string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "snapshot"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func folderWithSnapshot(t *testing.T, data []byte) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "snapshot"), data, 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// awaitSnapshot waits for one that was begun after the call.
func (r *rig) awaitSnapshot(result string) {
	r.t.Helper()
	want := r.metric("snapshots_total", result) + 2
	awaitEqual(r.t, "snapshots "+result, true, func() bool { return r.metric("snapshots_total", result) >= want })
}

func TestPeriodicSnapshotOutlivesACrash(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := startRig(t, Config{StateDir: dir, SnapshotInterval: 20 * time.Millisecond})
	r.spend("api", "alice", 42)
	r.awaitSnapshot("written")
	startRig(t, Config{StateDir: folderWithSnapshot(t, storedSnapshot(t, dir))}).wantUsed("api", "alice", 42)
}

func TestBadSnapshotIsSetAside(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := startRig(t, Config{StateDir: dir})
	r.spend("api", "alice", 42)
	r.mustClose()
	good := storedSnapshot(t, dir)
	raised := func(at int) []byte {
		data := bytes.Clone(good)
		data[at]++
		return data
	}
	var senseless bytes.Buffer
	if err := statedir.WriteFrame(&senseless, func(io.Writer) error { return nil }); err != nil {
		t.Fatal(err)
	}
	for why, data := range map[string][]byte{
		"too short":                  {},
		"cut short":                  good[:len(good)-1],
		"checksum does not match":    raised(len(good) / 2),
		"written by a newer release": raised(len("GLIMSNAP") + 3),
		"reading the snapshot":       senseless.Bytes(),
	} {
		dir := folderWithSnapshot(t, data)
		r := startRig(t, Config{StateDir: dir})
		if r.logged("starting without the snapshot") != 1 || r.logged(why) != 1 || r.metric("snapshots_total", "set_aside") != 1 {
			t.Errorf("%s: no warning that says so, or no metric", why)
		}
		r.wantUsed("api", "alice", 0)
		r.mustClose()
		kept, _ := filepath.Glob(filepath.Join(dir, "snapshot.set-aside-*"))
		if len(kept) != 1 {
			t.Fatalf("%s: set aside as %v", why, kept)
		}
		if got, err := os.ReadFile(kept[0]); err != nil || !bytes.Equal(got, data) || r.logged(filepath.Base(kept[0])) != 1 {
			t.Errorf("%s: the file was changed, or is not named in the log: %v", why, err)
		}
	}
}

func TestTwoNodesCannotShareAFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startRig(t, Config{StateDir: dir})
	_, cfg := newRig(t, Config{StateDir: dir})
	// The first refusal must leave the lock with its owner.
	for range 2 {
		if _, err := Start(t.Context(), cfg); !errors.Is(err, statedir.ErrLocked) {
			t.Fatalf("got %v, want the folder to be in use", err)
		}
	}
	first.mustClose()
	startRig(t, Config{StateDir: dir})
}

func TestFailingDiskDoesNotTouchChecks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := startRig(t, Config{StateDir: dir, SnapshotInterval: 20 * time.Millisecond})
	r.spend("api", "alice", 10)
	r.awaitSnapshot("written")
	// A folder that is not there fails every write, also for root.
	away := filepath.Join(t.TempDir(), "away")
	move := func(from, to string) {
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	move(dir, away)
	r.awaitSnapshot("failed")
	if got := r.spend("api", "alice", 150); got != 90 || !r.Ready() {
		t.Errorf("%d admitted, want 90; ready: %v", got, r.Ready())
	}
	if got := r.logged("snapshots are failing"); got != 1 {
		t.Errorf("%d warnings, want 1", got)
	}
	startRig(t, Config{StateDir: folderWithSnapshot(t, storedSnapshot(t, away))}).wantUsed("api", "alice", 10)
	move(away, dir)
	r.awaitLog("snapshots work again")
	move(dir, away)
	if err := r.Close(); err == nil || !strings.Contains(err.Error(), "-state-dir") {
		t.Errorf("Close returned %v, want the failed snapshot", err)
	}
}

// recorder is a member that copies a peer's table, and keeps all that it is sent.
type recorder struct {
	engine *engine.Engine
	began  time.Time
	heard  syncBuffer
}

func (r *recorder) now() int64                { return int64(time.Since(r.began)) + 1 }
func (r *recorder) Joined(m transport.Member) { r.engine.Joined(r.now(), m.ID) }
func (r *recorder) Gone(m transport.Member)   { r.engine.Gone(m.ID) }

func (r *recorder) Receive(msg []byte) {
	_, _ = r.heard.Write(msg)
	r.engine.Receive(r.now(), msg)
}

func TestTokensAreNeverStoredSentOrLogged(t *testing.T) {
	t.Parallel()
	tokens := []string{"listed-3f9a1c77", "overridden-8be2d410", "exempt-51c0aa93", "unknown-e47b6d25"}
	p := rigParse(t, fmt.Sprintf(`
clients: {tokens: {%s: pro}}
limits:
  - {name: api, by: token, rate: 10/hour, overrides: {%s: 20/hour}, exempt: {clients: [%s]}}
  - {name: account, by: client, rate: 1000/hour, plans: {pro: 2000/hour}}
`, tokens[0], tokens[1], tokens[2]))

	rec := &recorder{began: time.Now()}
	var link atomic.Pointer[transport.Transport]
	rec.engine = engine.New(engine.Config{
		ID: bareID, SyncInterval: DefaultSyncInterval, StrictHold: time.Second, MaxKeys: 1000,
		Wake: func() {}, Changed: func() {}, Zone: time.LoadLocation,
		Send: func(to store.ID, msg []byte, _ bool) { _ = link.Load().Send(to, msg) },
	}, rec.now(), time.Now().UnixNano())
	link.Store(startBare(t, rec))

	dir := t.TempDir()
	r := startRig(t, Config{Policy: p, StateDir: dir, GossipJoin: []string{link.Load().Addr()}, ReadyTimeout: time.Millisecond})
	awaitEqual(t, "the recorder has caught up", true, func() bool {
		rec.engine.Tend(rec.now(), time.Now().UnixNano())
		return rec.engine.CaughtUp()
	})
	for _, token := range tokens {
		for range 25 {
			if _, err := r.Check(t.Context(), Request{Token: token}); err != nil {
				t.Fatal(err)
			}
		}
	}
	families, err := r.registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	keys := r.engine.Stats(r.now()).Keys
	r.mustClose()
	if got := rec.engine.Stats(rec.now()).Keys; got != keys || keys < 4 {
		t.Fatalf("%d of %d keys went over the wire", got, keys)
	}
	for place, text := range map[string]string{
		"the snapshot": string(storedSnapshot(t, dir)), "the log": r.output.String(),
		"the wire": rec.heard.String(), "the metrics": fmt.Sprint(families),
	} {
		for _, token := range tokens {
			for _, form := range []string{token, hex.EncodeToString([]byte(token)), base64.RawStdEncoding.EncodeToString([]byte(token[:15]))} {
				if strings.Contains(text, form) {
					t.Errorf("%s holds %s as %s", place, token, form)
				}
			}
		}
	}
}
