//go:build e2e && unix

package e2e

import (
	"fmt"
	"maps"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const whyPolicy = `
clients: {trusted_proxies: [127.0.0.1], tokens: {tok-acme: {client: acme, plan: pro}}}
limits:
  - {name: api, match: {path: /api/}, rate: 1/hour, plans: {pro: 5/hour}}
  - {name: export, match: {path: /export/}, by: token, rate: 3/hour}
`

func TestWhyAndResetOnTwentyNodes(t *testing.T) {
	token := adminFlag(t)
	nodes := newCluster(t, whyPolicy, token, "-max-hold", "5s").start(20)
	operate := func(command string) (gjson.Result, time.Duration) {
		began := time.Now()
		out, err := exec.CommandContext(t.Context(), binary, command, "-admin", nodes[3].Admin, token, "-json", "acme").CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", command, err, out)
		}
		return gjson.ParseBytes(out), time.Since(began)
	}
	want := map[string]int64{"api plan pro": 0, "export limit": 0}
	for _, p := range nodes[:3] {
		want["api plan pro"] += int64(10 - p.spend("api", "tok-acme", 10))
		want["export limit"] += int64(6 - p.spend("export", "tok-acme", 6))
	}
	if want["api plan pro"] != 25 || want["export limit"] != 15 {
		t.Fatalf("refused: %v", want)
	}
	// A busy machine may keep a member from answering in time, and then it is asked again.
	askWhy := func(unanswered string) {
		t.Helper()
		var report gjson.Result
		var took time.Duration
		await(t, "the members that do not answer", unanswered, func() string {
			report, took = operate("why")
			t.Logf("why took %v, with no answer from %s", took, report.Get("unanswered").Raw)
			return report.Get("unanswered").Raw
		})
		got := map[string]int64{}
		for _, r := range report.Get("refusals").Array() {
			got[r.Get("limit").String()+" "+r.Get("from").String()] += r.Get("count").Int()
		}
		if !maps.Equal(got, want) || report.Get("members").Int() != 20 || took > 5*time.Second {
			t.Errorf("after %v: %s, want %v", took, report, want)
		}
	}
	askWhy("[]")
	nodes[9].signal(syscall.SIGSTOP)
	askWhy(fmt.Sprintf("[%q]", nodes[9].Gossip))
	nodes[9].signal(syscall.SIGCONT)

	operate("reset")
	for _, limit := range []string{"api", "export"} {
		awaitUsage(t, nodes, limit, "tok-acme", 0)
		for _, p := range nodes[:3] {
			if p.spend(limit, "tok-acme", 1) != 1 {
				t.Errorf("%s still refuses at %s", limit, p.Gossip)
			}
		}
	}
}
