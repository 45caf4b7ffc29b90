package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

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
			outsider := startRig(t, c.cfg, member)
			outsider.awaitReady()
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
