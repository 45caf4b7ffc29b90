//go:build e2e && unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
)

// The rates of compatPolicy are so slow that nothing comes back during a test.
const compatPolicy = `
clients:
  trusted_proxies: [127.0.0.1]
  tokens: {tok-acme: {client: acme, plan: pro}}
limits:
  - {name: window, match: {path: /window/}, by: token, rate: 100/day, plans: {pro: 200/day}}
  - {name: log, match: {path: /log/}, by: token, rate: 100/day, algorithm: sliding-log}
  - {name: fixed, match: {path: /fixed/}, by: token, rate: 100/month, algorithm: fixed-window, timezone: Europe/Berlin}
  - {name: bucket, match: {path: /bucket/}, by: token, rate: 1/day, burst: 100, algorithm: token-bucket}
  - {name: account, match: {path: /account/}, by: client, rate: 100/day}
  - {name: single, match: {path: /single/}, by: token, rate: 1/day}
  - {name: strict, match: {path: /strict/}, by: token, rate: 5/day, strict: true}
  - {name: bulk, match: {path: /bulk/}, by: token, rate: 1000000000/month}
`

const addedLimit = "  - {name: added, match: {path: /added/}, by: token, rate: 7/day}\n"

var countingLimits = []string{"window", "log", "fixed", "bucket", "account"}

func (r release) testSnapshot(t *testing.T) {
	dir := t.TempDir()
	policy := compatPolicy + "  - {name: inflight, match: {path: /inflight/}, by: token, concurrency: 3}\n"
	c := newCluster(t, policy, adminFlag(t), "-state-dir", dir, "-upstream", startQuickUpstream(t))
	old := c.of(r.binary).join(nil)
	old.api("PUT", "/v1/policy", policy+addedLimit)
	for _, override := range []string{
		`{"limit": "window", "token": "bob", "rate": "9/day", "for": "24h"}`,
		`{"limit": "inflight", "token": "bob", "concurrency": 1, "for": "24h"}`,
		`{"token": "mallory", "block": true, "for": "24h"}`,
	} {
		old.api("POST", "/v1/overrides", override)
	}
	const keys = 300
	for i := range keys {
		old.spend("bulk", fmt.Sprint("key", i), 1+i%3)
	}
	for i, limit := range countingLimits {
		old.spend(limit, "tok-acme", 10+i)
	}
	old.spend("added", "alice", 5)
	old.spend("window", "bob", 4)
	stored := settingsOf(old)
	terminate(t, old)

	p := c.join(nil)
	now := settingsOf(p)
	for field, was := range stored {
		if now[field] != was {
			t.Errorf("%s is %q, and was %q", field, now[field], was)
		}
	}
	used := func(limit, token string, want int) {
		if got := int(p.usage(limit, token).Get("used").Int()); got != want {
			t.Fatalf("%s has used %d of %s, and had used %d", token, got, limit, want)
		}
	}
	for i := range keys {
		used("bulk", fmt.Sprint("key", i), 1+i%3)
	}
	for i, limit := range countingLimits {
		used(limit, "tok-acme", 10+i)
	}
	wantBetween(t, "passed under a limit that the API added, of 2 left", p.spend("added", "alice", 5), 2, 2)
	wantBetween(t, "passed under an override, of 5 left", p.spend("window", "bob", 10), 5, 5)
	if get(t, p.Listen, "/window/", "mallory").status == http.StatusOK {
		t.Error("a blocked token passed")
	}
	block := p.api("GET", "/v1/overrides", "").Get("overrides.#(block==true).id")
	p.api("DELETE", "/v1/overrides/"+block.String(), "")
	wantBetween(t, "passed once the block was removed", p.spend("window", "mallory", 1), 1, 1)
	files, err := os.ReadDir(dir)
	must(t, err)
	for _, f := range files {
		if strings.Contains(f.Name(), "set-aside") {
			t.Errorf("the snapshot was set aside as %s", f.Name())
		}
	}
}

// settingsOf returns the fields of a node's policy and overrides. An override goes by its limit,
// since its ID and the digits of its subject are keyed, and only its effect can be compared.
func settingsOf(p *process) map[string]string {
	fields := map[string]string{}
	for field, value := range leaves(p.api("GET", "/v1/policy", "")) {
		fields["the policy's "+field] = value.String()
	}
	for _, override := range p.api("GET", "/v1/overrides", "").Get("overrides").Array() {
		for field, value := range override.Map() {
			if field != "id" && field != "subject" {
				fields[fmt.Sprintf("%s of the override of %q", field, override.Get("limit"))] = value.String()
			}
		}
	}
	return fields
}

// mixed starts five nodes, old ones at even places. Each joins through the one before,
// so each version serves as a seed for the other.
func (r release) mixed(t *testing.T) (nodes []*process) {
	keys := writeFile(t, t.TempDir(), "keys", run(t, "", r.binary, "keygen"))
	c := newCluster(t, compatPolicy, adminFlag(t), "-gossip-key-file", keys)
	for i := range 5 {
		version := []*cluster{c.of(r.binary), c}[i%2]
		nodes = append(nodes, version.join(nodes[max(0, i-1):]))
	}
	awaitWhole(t, nodes)
	return nodes
}

func (r release) testMixedCluster(t *testing.T) {
	nodes := r.mixed(t)
	step := func(name string, test func(*testing.T, []*process)) {
		t.Run(name, func(t *testing.T) { test(t, reportingTo(t, nodes)) })
	}
	step("OneCount", testOneCount)
	step("NoCheckFails", testNoCheckFails)
	step("Settings", testSettingsSpread)
}

// reportingTo returns the same processes, for a subtest.
func reportingTo(t *testing.T, nodes []*process) (same []*process) {
	for _, p := range nodes {
		same = append(same, &process{t: t, Listen: p.Listen, Admin: p.Admin, Gossip: p.Gossip})
	}
	return same
}

func testOneCount(t *testing.T, nodes []*process) {
	for _, limit := range countingLimits {
		want := 0
		for i, p := range nodes {
			want += p.spend(limit, "tok-acme", 1+i)
		}
		wantBetween(t, "passed of 15 under "+limit, want, 15, 15)
		awaitUsage(t, nodes, limit, "tok-acme", want)
	}
	for i, p := range nodes {
		token := fmt.Sprint("spent-at-", i)
		awaitUsage(t, nodes, "single", token, p.spend("single", token, 1))
		for _, other := range nodes {
			if other.spend("single", token, 1) != 0 {
				t.Errorf("node %s gave a fresh quota to %s", other.Gossip, token)
			}
		}
	}
}

// Bursts take each node past its share, so that it has to ask nodes of the other version.
func testNoCheckFails(t *testing.T, nodes []*process) {
	for i := range 20 {
		token := fmt.Sprint("burst", i)
		passed := burst(t, nodes[i%len(nodes):], "window", token, 150)
		if passed == 0 {
			t.Errorf("nothing passed for %s", token)
		}
		awaitUsage(t, nodes, "window", token, passed)
	}
}

func testSettingsSpread(t *testing.T, nodes []*process) {
	for i, from := range nodes[:2] {
		token := fmt.Sprint("changed-at-", i)
		changed := compatPolicy + strings.Replace(addedLimit, "7/", fmt.Sprint(8+i, "/"), 1)
		version := from.api("PUT", "/v1/policy", changed).Get("version").String()
		from.api("POST", "/v1/overrides", fmt.Sprintf(`{"limit": "window", "token": %q, "rate": "3/day", "for": "1h"}`, token))
		for _, p := range nodes {
			await(t, "the policy at "+p.Gossip, version, func() string { return p.api("GET", "/v1/policy", "").Get("version").String() })
			await(t, "the override at "+p.Gossip, 3, func() int64 { return p.usage("window", token).Get("amount").Int() })
			p.spend("log", token, 1)
		}
		awaitUsage(t, nodes, "log", token, len(nodes))
		from.api("POST", "/v1/usage/reset", fmt.Sprintf(`{"limit": "log", "token": %q}`, token))
		awaitUsage(t, nodes, "log", token, 0)
	}
}

// testUpgrade replaces the nodes one by one under load, and then rolls back. All the while,
// guessers try a strict limit on every node. It may refuse them meanwhile.
func (r release) testUpgrade(t *testing.T) {
	c := newCluster(t, compatPolicy, adminFlag(t))
	nodes := c.of(r.binary).start(3)
	awaitUsage(t, nodes, "single", "alice", nodes[0].spend("single", "alice", 1))
	traffic := startLoad(t, nodes)
	guesses := traffic.startGuessing(t)
	for _, version := range []*cluster{c, c.of(r.binary)} {
		for i, replaced := range slices.Clone(nodes) {
			traffic.awaitMore(t, 100)
			guesses.awaitMore(t, 100)
			nodes[i] = version.join(nodes)
			if nodes[i].spend("single", "alice", 1) != 0 {
				t.Error("a node that joined gave a fresh quota")
			}
			traffic.sendTo(nodes)
			guesses.awaitMore(t, 50)
			terminate(t, replaced)
		}
	}
	passed := traffic.stop()
	awaitUsage(t, nodes, "bulk", "steady", passed)
	t.Logf("every node counts the %d requests that passed", passed)
	guesses.wantWithinLimit(t, nodes)
}
