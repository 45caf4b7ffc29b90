package node

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSeedOfAnotherClusterIsNoPeer(t *testing.T) {
	t.Parallel()
	lost := startRig(t, Config{ClusterName: "elsewhere", ClusterSize: 3}, startRig(t, Config{}))
	lost.awaitLog("turn this node away")
	if lost.metric("problem", "alone") != 1 || lost.metric("problem", "members_missing") != 1 {
		t.Errorf("got %+v", lost.Status().Problems)
	}
}

func TestHotKeysAndMetricsShowNoSecret(t *testing.T) {
	t.Parallel()
	r := startRig(t, Config{Policy: rigParse(t, `
clients: {tokens: {secret-token: {client: acme}}}
limits:
  - {name: clients, rate: 1/hour}
  - {name: tokens, by: token, rate: 1000000/hour}
  - {name: addresses, by: ip, rate: 1000000/hour}
  - {name: headers, by: "header:X-Key", rate: 1000000/hour}
`)})
	const sampledChecks = 2560 // of which about 40 are sampled
	req := Request{Token: "secret-token", Addr: netip.MustParseAddr("192.0.2.7"), Header: map[string][]string{"X-Key": {"secret-header"}}}
	for range sampledChecks {
		liveCheck(t, r, req)
	}
	r.spend("clients", "secret-key", sampledChecks)
	liveOverride(t, r, Subject{Client: "acme"}, Override{Block: true}, time.Hour)

	st := r.Status()
	subjects := func(keys []HotKey) (all []string) {
		for _, k := range keys {
			all = append(all, regexp.MustCompile(`#[0-9a-f]{8}$`).ReplaceAllString(k.Subject, "#"))
		}
		return slices.Sorted(slices.Values(all))
	}
	if got := subjects(st.Hottest); !slices.Equal(got, []string{"address 192.0.2.7", "client acme", "header #", "key #", "token #"}) {
		t.Errorf("the hottest are %q", got)
	}
	if got := subjects(st.MostRefused); !slices.Equal(got, []string{"client acme", "key #"}) {
		t.Errorf("the most refused are %q", got)
	}
	if text, err := json.Marshal(st); err != nil || strings.Contains(string(text), "secret") {
		t.Errorf("the status is %s, %v", text, err)
	}
	families, err := r.registry.Gather()
	if text := fmt.Sprint(families); err != nil || regexp.MustCompile(`secret|acme|192\.0\.2`).MatchString(text) {
		t.Errorf("the metrics are %s, %v", text, err)
	}
}

func TestMonitoringPageListsEveryMetricAndProblem(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	families, err := startRig(t, Config{}).registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `("+metricPrefix+"\\w+)` \\|(.*)$").FindAllStringSubmatch(string(page), -1) {
		rows[row[1]] = row[2]
	}
	for _, family := range families {
		row, listed := rows[family.GetName()]
		if !listed {
			t.Errorf("%s is not listed", family.GetName())
			continue
		}
		delete(rows, family.GetName())
		for _, m := range family.GetMetric() {
			for _, l := range m.GetLabel() {
				// Only these have values that the policy chooses.
				open := slices.Contains([]string{"limit", "version", "own_version"}, l.GetName())
				if !strings.Contains(row, "`"+l.GetName()+"`") || !open && !strings.Contains(string(page), "`"+l.GetValue()+"`") {
					t.Errorf("%s{%s=%q} is not listed", family.GetName(), l.GetName(), l.GetValue())
				}
			}
		}
	}
	for name := range rows {
		t.Errorf("%s is listed, and does not exist", name)
	}
}
