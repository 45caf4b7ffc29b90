package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/transport"
)

// putKeys replaces a key file in one step, and returns its path.
func putKeys(t *testing.T, dir string, keys ...string) string {
	t.Helper()
	path := filepath.Join(dir, "keys")
	if err := os.WriteFile(path+".new", []byte(strings.Join(keys, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestGossipKeysRotateUnderLoad(t *testing.T) {
	t.Parallel()
	dir, old, next := t.TempDir(), transport.GenerateKey(), transport.GenerateKey()
	rigs := startRigs(t, 3, Config{GossipKeyFile: putKeys(t, dir, old)})
	stop := keepSpending(t, "bulk", "alice", rigs...)
	for step, keys := range [][]string{{old, next}, {next, old}, {next}} {
		putKeys(t, dir, keys...)
		for _, r := range rigs {
			awaitEqual(t, "key reloads", float64(step+1), func() float64 { return r.metric("gossip_key_reloads_total", "loaded") })
		}
	}
	admitted := stop()
	rigs = append(rigs, startRig(t, Config{GossipKeyFile: putKeys(t, t.TempDir(), next)}, rigs[0]))
	awaitUsed(t, "bulk", "alice", admitted, rigs...)
	for _, r := range rigs {
		if dropped := r.metric("drops_total", "wrong_key_or_cluster"); dropped != 0 || r.logged("lost a member") != 0 {
			t.Errorf("the rotation dropped %v messages, or lost a member", dropped)
		}
	}
}

func TestOutsiderChangesNothing(t *testing.T) {
	t.Parallel()
	keys := putKeys(t, t.TempDir(), transport.GenerateKey())
	for name, c := range map[string]struct {
		cfg Config
		why string
	}{
		"wrong key":  {Config{GossipKeyFile: putKeys(t, t.TempDir(), transport.GenerateKey())}, "the gossip keys differ"},
		"no key":     {Config{}, "only one side has a gossip key"},
		"wrong name": {Config{GossipKeyFile: keys, ClusterName: "another"}, "the cluster names differ"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			member := startRig(t, Config{GossipKeyFile: keys})
			member.spend("api", "alice", 3)
			c.cfg.ReadyTimeout = time.Second
			outsider := startRig(t, c.cfg, member)
			outsider.awaitLog("turn this node away")
			time.Sleep(c.cfg.ReadyTimeout + 200*time.Millisecond)
			if outsider.Ready() {
				t.Error("the outsider is ready, so a deploy would go on")
			}
			outsider.spend("api", "alice", 50)
			outsider.awaitLog(c.why)
			member.awaitLog(c.why)
			outsider.wantUsed("api", "alice", 50)
			outsider.mustClose()
			member.wantUsed("api", "alice", 3)
			if member.logged("member joined") != 0 || member.metric("drops_total", "wrong_key_or_cluster") == 0 {
				t.Error("the outsider joined, or was not counted")
			}
		})
	}
}

func TestRejectedNodeIsReadyOnceItsKeyIsMended(t *testing.T) {
	t.Parallel()
	key, dir := transport.GenerateKey(), t.TempDir()
	member := startRig(t, Config{GossipKeyFile: putKeys(t, t.TempDir(), key)})
	member.spend("api", "alice", 3)
	late := startRig(t, Config{GossipKeyFile: putKeys(t, dir, transport.GenerateKey())}, member)
	late.awaitLog("turn this node away")
	putKeys(t, dir, key)
	late.awaitReady()
	late.wantUsed("api", "alice", 3)
}

func TestNodesWithOneWrongKeyDoNotVouchForEachOther(t *testing.T) {
	t.Parallel()
	old := startRigs(t, 2, Config{GossipKeyFile: putKeys(t, t.TempDir(), transport.GenerateKey())})
	wrong := Config{GossipKeyFile: putKeys(t, t.TempDir(), transport.GenerateKey())}
	a := startRig(t, wrong, old...)
	a.awaitLog("turn this node away")
	b := startRig(t, wrong, old[0], old[1], a)
	awaitEqual(t, "members", 2, b.Members)
	time.Sleep(time.Second)
	if a.Ready() || b.Ready() {
		t.Error("a node with the wrong key is ready")
	}
	// Seeds that are down hold nobody back.
	old[0].mustClose()
	old[1].mustClose()
	awaitFormed(t, a, b)
}

func TestAReadySeedOutweighsThoseThatReject(t *testing.T) {
	t.Parallel()
	other := startRigs(t, 3, Config{GossipKeyFile: putKeys(t, t.TempDir(), transport.GenerateKey())})
	startRig(t, Config{}, append(other, startRig(t, Config{}))...).awaitReady()
}
