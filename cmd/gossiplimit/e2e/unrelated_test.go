//go:build e2e && unix

package e2e

import (
	"strings"
	"testing"
)

func TestWhatStartsAtAKilledMembersAddress(t *testing.T) {
	for name, policy := range map[string]string{
		"other limits":             "limits: [{name: mail, by: token, rate: 1/min}]",
		"a limit of the same name": "limits: [{name: daily, by: token, rate: 1/min}]",
		"limits at the call site":  "call_site_limits: true",
	} {
		t.Run(name, func(t *testing.T) { startAtAKilledMembersAddress(t, policy) })
	}
}

func startAtAKilledMembersAddress(t *testing.T, otherPolicy string) {
	const warning = "different services"
	c := newCluster(t, ratePolicy, adminFlag(t))
	addr := freeAddr(t, 18000)
	seed := c.join(nil, "-gossip-bind", addr)
	others := []*process{c.join([]*process{seed}), c.join([]*process{seed})}
	awaitWhole(t, append(others, seed))
	awaitUsed(t, others, "daily", "alice", seed.spend("daily", "alice", 30))
	version := func(p *process) string { return p.api("GET", "/v1/policy", "").Get("version").String() }
	before := version(seed)
	seed.kill()

	policy := writeFile(t, t.TempDir(), "policy.yaml", trusting(otherPolicy))
	unrelated := c.join(nil, "-gossip-bind", addr, "-policy", policy)
	for _, p := range append(others, unrelated) {
		await(t, "a warning at "+p.Gossip, true, func() bool { return strings.Contains(p.log(), warning) })
	}
	awaitWhole(t, others)
	awaitWhole(t, []*process{unrelated})
	if version(others[0]) != before || version(others[1]) != before || version(unrelated) == before {
		t.Error("a policy passed from one service to the other")
	}
	terminate(t, unrelated)

	seed = c.join(nil, "-gossip-bind", addr)
	awaitWhole(t, append(others, seed))
	awaitUsed(t, []*process{seed}, "daily", "alice", 30)
}

// The seed has no seeds of its own, and is the first to be replaced.
func TestDeployThatRenamesEveryLimit(t *testing.T) {
	c := newCluster(t, "limits: [{name: api, by: token, rate: 100/min}]")
	renamed := writeFile(t, t.TempDir(), "policy.yaml", trusting("limits: [{name: public, by: token, rate: 100/min}]"))
	addr := freeAddr(t, 18000)
	nodes := []*process{c.join(nil, "-gossip-bind", addr)}
	nodes = append(nodes, c.join(nodes), c.join(nodes))
	awaitWhole(t, nodes)
	for i := range nodes {
		terminate(t, nodes[i])
		if i == 0 {
			nodes[i] = c.join(nil, "-policy", renamed, "-gossip-bind", addr)
		} else {
			nodes[i] = c.join(nodes[:1], "-policy", renamed)
		}
		awaitWhole(t, nodes)
	}
}
