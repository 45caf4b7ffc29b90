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

func TestTopAndMetricsShowNoSecret(t *testing.T) {
	t.Parallel()
	r := startRig(t, Config{Policy: rigParse(t, `
clients: {tokens: {secret-token: {client: acme}}}
limits:
  - {name: clients, rate: 1/hour}
  - {name: tokens, by: token, rate: 1000000/hour}
  - {name: addresses, by: ip, rate: 1000000/hour}
  - {name: headers, by: "header:X-Key", rate: 1000000/hour}
`)})
	req := Request{Token: "secret-token", Addr: netip.MustParseAddr("192.0.2.7"), Header: map[string][]string{"X-Key": {"secret-header"}}}
	liveCheck(t, r, req)
	r.spend("clients", "secret-key", 1)
	liveOverride(t, r, Subject{Client: "acme"}, Override{Block: true}, time.Hour)

	top, err := r.Top(t.Context(), "", 20)
	var got []string
	for _, c := range top.Clients {
		got = append(got, regexp.MustCompile(`#[0-9a-f]{8}$`).ReplaceAllString(c.Subject, "#"))
	}
	if slices.Sort(got); !slices.Equal(got, []string{"address 192.0.2.7", "client acme", "header #", "key #", "token #"}) {
		t.Errorf("the heaviest are %q, %v", got, err)
	}
	if text := fmt.Sprintf("%+v", top); strings.Contains(text, "secret") {
		t.Errorf("the heaviest are %s", text)
	}
	if text, err := json.Marshal(r.Status()); err != nil || strings.Contains(string(text), "secret") {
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
