package status

import (
	"cmp"
	"errors"
	"io"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/adminclient"
	"github.com/gossiplimit/gossiplimit/node"
)

type families map[string]*dto.MetricFamily

func (f families) samples(name string) []*dto.Metric { return f["gossiplimit_"+name].GetMetric() }

func (f families) gauge(name string) float64 {
	if samples := f.samples(name); len(samples) > 0 {
		return samples[0].GetGauge().GetValue()
	}
	return 0
}

func (f families) counter(name string) (sum uint64) {
	for _, m := range f.samples(name) {
		sum += uint64(m.GetCounter().GetValue())
	}
	return sum
}

func label(m *dto.Metric, name string) string {
	for _, l := range m.GetLabel() {
		if l.GetName() == name {
			return l.GetValue()
		}
	}
	return ""
}

// fromMetrics makes a view of what anyone may read.
func fromMetrics(r io.Reader) (*view, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	parsed, err := parser.TextToMetricFamilies(r)
	f := families(parsed)
	if err != nil || len(f.samples("policy_info")) == 0 {
		return nil, errors.New("the answer is not a node's metrics; " + adminclient.WrongAddress)
	}
	info := f.samples("policy_info")[0]
	v := &view{
		At: time.Now(), Partial: true, MemberCount: int(f.gauge("cluster_members")),
		SlowestTripSeconds: f.gauge("peer_round_trip_seconds"), WorstSyncLagSeconds: f.gauge("sync_lag_seconds"),
		Status: node.Status{
			Ready: f.gauge("ready") == 1, Keys: int64(f.gauge("keys")), MaxKeys: int64(f.gauge("max_keys")),
			Overrides: int(f.gauge("overrides")), Limits: f.limits(), Problems: []node.Problem{},
			Policy: node.PolicyInfo{Version: label(info, "version"), Source: label(info, "source"), OwnVersion: label(info, "own_version")},
			Waits: node.Waits{
				Checks: f.counter("holds_total"), Over2ms: f.counter("slow_holds_total"),
				HomesPassedOver: f.counter("homes_passed_over_total"), DecidedAlone: f.counter("decided_alone_total"),
			},
			Members: []node.MemberStatus{},
		},
	}
	for _, m := range f.samples("problem") {
		if kind := node.ProblemKind(label(m, "kind")); m.GetGauge().GetValue() != 0 {
			v.Problems = append(v.Problems, node.Problem{Kind: kind, Advice: cmp.Or(kind.Advice(), string(kind))})
		}
	}
	return v, nil
}

func (f families) limits() (limits []node.LimitStatus) {
	byName := map[string]map[string]uint64{}
	for _, m := range f.samples("decisions_total") {
		name := label(m, "limit")
		if byName[name] == nil {
			byName[name] = map[string]uint64{}
			limits = append(limits, node.LimitStatus{Name: name, Decisions: byName[name]})
		}
		if count := uint64(m.GetCounter().GetValue()); count > 0 {
			byName[name][label(m, "result")] += count
		}
	}
	return limits
}
