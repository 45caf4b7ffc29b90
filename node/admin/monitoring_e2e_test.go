//go:build e2e

package admin_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const monitoring = "../../docs/monitoring"

func program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not installed; Debian has it in the package prometheus", name)
	}
	return path
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(monitoring, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestPromtoolAcceptsRulesAndMetrics(t *testing.T) {
	promtool, metrics := program(t, "promtool"), start(t).do(200, "GET /metrics", "").Body.String()
	for _, args := range []string{"check rules alerts.yml", "test rules alerts_test.yml", "check metrics"} {
		cmd := exec.CommandContext(t.Context(), promtool, strings.Fields(args)...)
		cmd.Dir, cmd.Stdin = monitoring, strings.NewReader(metrics)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yml"), -1) {
		if !strings.Contains(read(t, "alerts_test.yml"), "alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

// startPrometheus returns a function that runs a query, and gives the answer or "".
func startPrometheus(t *testing.T, targets []string) (query func(string) string) {
	t.Helper()
	path, dir := program(t, "prometheus"), t.TempDir()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	config := write(t, filepath.Join(dir, "prometheus.yml"), fmt.Sprintf(
		"global: {scrape_interval: 1s}\nscrape_configs: [{job_name: api, static_configs: [{targets: ['%s']}]}]\n",
		strings.Join(targets, "', '")))
	cmd := exec.CommandContext(t.Context(), path, "--config.file", config, "--log.level", "warn",
		"--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", free.Addr().String())
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	return func(expr string) string {
		resp, err := http.PostForm("http://"+free.Addr().String()+"/api/v1/query", url.Values{"query": {expr}})
		if err != nil {
			return ""
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body) // a cut answer fails the caller's check
		return string(body)
	}
}

func TestDashboardAndAlertsOnARealPrometheus(t *testing.T) {
	servers := []*server{start(t)}
	var targets []string
	for len(servers) < 3 {
		servers = append(servers, start(t, servers[0].node.GossipAddr()))
	}
	for _, s := range servers {
		listening := httptest.NewServer(s)
		t.Cleanup(listening.Close)
		targets = append(targets, listening.Listener.Addr().String())
	}
	query := startPrometheus(t, targets)
	deadline := time.Now().Add(90 * time.Second)
	// await keeps traffic going until a query has a number for an answer.
	await := func(expr string) {
		t.Helper()
		for {
			answer := query(expr)
			if value := gjson.Get(answer, "data.result.0.value.1"); value.Exists() && value.String() != "NaN" {
				return
			}
			if time.Now().After(deadline) {
				t.Errorf("%s gave %s", expr, answer)
				return
			}
			for i := range 200 {
				servers[i%len(servers)].check()
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	await("sum(gossiplimit_cluster_members) == 9")

	dashboard, queries := read(t, "dashboard.json"), 0
	variables := strings.NewReplacer("$job", "api", "$instance", ".*", "$__rate_interval", "1m")
	for _, expr := range gjson.Get(dashboard, "panels.#.targets.#.expr|@flatten").Array() {
		await(variables.Replace(expr.String()))
		queries++
	}
	if queries == 0 || queries != strings.Count(dashboard, `"expr"`) || !gjson.Valid(dashboard) {
		t.Errorf("only %d queries were found", queries)
	}
	for _, selector := range regexp.MustCompile(`label_values\((.*), \w+\)`).FindAllStringSubmatch(dashboard, -1) {
		await(variables.Replace(strings.ReplaceAll(selector[1], `\"`, `"`)))
	}
	// A rule on a misspelt series passes its unit test, and never fires.
	selectors := regexp.MustCompile(`gossiplimit_\w+(\{[^}]*\})?`).FindAllString(read(t, "alerts.yml"), -1)
	for _, selector := range selectors {
		if !strings.HasPrefix(selector, "gossiplimit_webhook_") { // only serve has those
			await(selector)
		}
	}
	t.Logf("%d dashboard queries and %d selectors of alerts have data", queries, len(selectors))
}
