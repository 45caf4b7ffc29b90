package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport"
)

const metricPrefix = "gossiplimit_"

// metrics is the node's collector. Most figures are read from their owners at each
// scrape, so that a check pays for none. No label ever holds a client or a token.
type metrics struct {
	node       *Node
	registerer prometheus.Registerer // nil unless it has the metrics

	checkTime, holdTime prometheus.Histogram
	snapshots           *prometheus.CounterVec
	collectors          []prometheus.Collector
	readings            []reading
}

// figures is what one scrape reads.
type figures struct {
	*replica.Figures
	transport transport.Stats
	plans     plancache.Stats
}

// reading is a metric whose samples come from the figures.
type reading struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(f *figures, sample sampler)
}

type sampler func(value float64, labels ...string)

func newMetrics(n *Node) *metrics {
	m := &metrics{node: n}
	m.checkTime = m.histogram("check_duration_seconds", "Time of one check in 64, with any hold.",
		250e-9, 1e-6, 4e-6, 16e-6, 100e-6, 500e-6, 1e-3, 2e-3, 10e-3, 100e-3)
	m.holdTime = m.histogram("hold_duration_seconds", "Time that checks waited for a key's home.",
		250e-6, 500e-6, 1e-3, 2e-3, 5e-3, 20e-3, 100e-3, 500e-3)
	m.snapshots = m.counterVec("snapshots_total", "Snapshots, by result.", "result", "written", "failed", "set_aside")
	m.addDecisions()
	m.addCluster()
	m.addAdmission()
	m.addPlans()
	m.addSettings()
	return m
}

// register does nothing if r is nil.
func (m *metrics) register(r prometheus.Registerer) error {
	if r == nil {
		return nil
	}
	if err := r.Register(m); err != nil {
		return fmt.Errorf("registering metrics (give each node its own Registerer, or wrap it with a label): %w", err)
	}
	m.registerer = r
	return nil
}

func (m *metrics) unregister() {
	if m.registerer != nil {
		m.registerer.Unregister(m)
	}
}

func (m *metrics) histogram(name, help string, buckets ...float64) prometheus.Histogram {
	h := prometheus.NewHistogram(prometheus.HistogramOpts{Name: metricPrefix + name, Help: help, Buckets: buckets})
	m.collectors = append(m.collectors, h)
	return h
}

// counterVec starts each value of the label at 0, so that its first rise shows.
func (m *metrics) counterVec(name, help, label string, values ...string) *prometheus.CounterVec {
	v := prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, []string{label})
	for _, value := range values {
		v.WithLabelValues(value)
	}
	m.collectors = append(m.collectors, v)
	return v
}

func (m *metrics) add(kind prometheus.ValueType, name, help string, read func(*figures, sampler), labels ...string) {
	m.readings = append(m.readings, reading{prometheus.NewDesc(metricPrefix+name, help, labels, nil), kind, read})
}

func (m *metrics) gauge(name, help string, read func(*figures) float64) {
	m.add(prometheus.GaugeValue, name, help, func(f *figures, sample sampler) { sample(read(f)) })
}

func (m *metrics) counter(name, help string, read func(*figures) uint64) {
	m.add(prometheus.CounterValue, name, help, func(f *figures, sample sampler) { sample(float64(read(f))) })
}

func (m *metrics) addDecisions() {
	m.add(prometheus.CounterValue, "decisions_total", "Decisions, by limit and result.", func(_ *figures, sample sampler) {
		for _, l := range m.node.rules().Limits() {
			for r := range check.Reasons {
				sample(float64(l.Counts().Load(r)), l.Name(), r.String())
			}
		}
	}, "limit", "result")
	m.gauge("keys", "Keys in the table.", func(f *figures) float64 { return float64(f.Keys) })
	m.gauge("max_keys", "Size of the key table.", func(*figures) float64 { return float64(m.node.cfg.MaxKeys) })
	m.counter("overflows_total", "Charges that fell on a coarse local counter, because the table was full.",
		func(f *figures) uint64 { return f.Overflows })
	m.gauge("overshoot_ratio", "The most that any key has lately been over its limit, as a fraction of it.",
		func(f *figures) float64 { return f.Overshoot })
}

func (m *metrics) addCluster() {
	m.gauge("ready", "1 if the node is ready.", func(*figures) float64 { return one(m.node.Ready()) })
	m.gauge("cluster_members", "Live members, this one included.", func(*figures) float64 { return float64(m.node.Members()) })
	m.gauge("cluster_reachable_members", "Members that have lately answered, this one included.", func(*figures) float64 {
		reachable, _ := m.node.engine.Side()
		return float64(reachable)
	})
	m.add(prometheus.CounterValue, "sync_bytes_total", "Bytes of sync messages, by direction.", func(f *figures, sample sampler) {
		sample(float64(f.BytesSent), "sent")
		sample(float64(f.BytesReceived), "received")
	}, "direction")
	m.add(prometheus.CounterValue, "sync_packets_total", "Sync messages, by direction.", func(f *figures, sample sampler) {
		sample(float64(f.PacketsSent), "sent")
		sample(float64(f.PacketsReceived), "received")
	}, "direction")
	m.gauge("sync_lag_seconds", "Age of the oldest change that some peer has not acked.", func(f *figures) float64 {
		return f.Worst(func(p gossip.PeerStats) time.Duration { return p.Lag }).Seconds()
	})
	m.counter("sync_repairs_total", "Lost batches that came on request.", func(f *figures) uint64 { return f.Repairs })
	m.counter("sync_transfers_total", "Copies of a peer's table that were begun.", func(f *figures) uint64 { return f.Transfers })
	m.add(prometheus.CounterValue, "drops_total", "Messages, or parts of them, not used or not sent, by reason.",
		func(f *figures, sample sampler) {
			for reason, count := range f.Drops {
				sample(float64(count), store.Drop(reason).String())
			}
			sample(float64(f.transport.SendDrops+f.transport.ReliableDrops), "send_failed")
			sample(float64(f.transport.ReceiveDrops), "receive_queue_full")
			sample(float64(f.transport.Rejected), "wrong_key_or_cluster")
		}, "reason")
	m.counter("join_failures_total", "Failed attempts on seeds and lost members.",
		func(f *figures) uint64 { return f.transport.JoinFailures })
	m.add(prometheus.CounterValue, "gossip_key_reloads_total", "Changes of the key file, by result.", func(f *figures, sample sampler) {
		sample(float64(f.transport.KeyReloads), "loaded")
		sample(float64(f.transport.KeyErrors), "failed")
	}, "result")
	m.gauge("clock_skew_seconds", "How far the wall clock is from the cluster's time, or from any peer's wall clock.",
		func(f *figures) float64 { return f.ClockSkew().Seconds() })
}

func (m *metrics) addAdmission() {
	m.gauge("peer_round_trip_seconds", "Usual round trip to the slowest peer.", func(f *figures) float64 {
		return f.Worst(func(p gossip.PeerStats) time.Duration { return p.RTT }).Seconds()
	})
	m.gauge("max_hold_seconds", "The longest that a check waits for its key's home.",
		func(*figures) float64 { return m.node.cfg.longestWait().Seconds() })
	m.gauge("waiting_checks", "Checks that wait for a home now.", func(f *figures) float64 { return float64(f.Waiting) })
	m.counter("holds_total", "Checks that waited for a home.", func(f *figures) uint64 { return f.Holds })
	m.counter("slow_holds_total", "Checks that waited for over 2 ms.", func(f *figures) uint64 { return f.Slow })
	m.counter("homes_passed_over_total", "Times that a silent home was passed over.", func(f *figures) uint64 { return f.PassedOver })
	m.counter("decided_alone_total", "Checks that needed their home's answer, and were decided without it.",
		func(f *figures) uint64 { return f.Alone })
	m.counter("holds_past_budget_total", "Checks decided at once, because too many were waiting.",
		func(f *figures) uint64 { return f.PastBudget })
	m.counter("rounds_total", "Times that this node asked a key's home, for one check or several.", func(f *figures) uint64 { return f.Statements })
	m.counter("warnings_total", "Times that this node, as a home, told every peer that a key is nearly full.",
		func(f *figures) uint64 { return f.Warnings })
}

func (m *metrics) addPlans() {
	m.gauge("plan_cache_tokens", "Tokens cached with an account.", func(f *figures) float64 { return float64(f.plans.Known) })
	m.gauge("plan_source_failing", "1 if the last plan lookup failed.", func(f *figures) float64 { return one(f.plans.Failing) })
	m.counter("plan_lookups_total", "Calls to the plan source.", func(f *figures) uint64 { return f.plans.Lookups })
	m.counter("plan_lookup_failures_total", "Calls to the plan source that failed.", func(f *figures) uint64 { return f.plans.Failures })
	m.counter("plan_lookups_missed_total", "Requests that went without their plan lookup.", func(f *figures) uint64 { return f.Misses })
	m.counter("plan_lookups_dropped_total", "Plan lookups not made, because of their cap.", func(f *figures) uint64 { return f.plans.Dropped })
}

func (m *metrics) addSettings() {
	m.add(prometheus.CounterValue, "policy_changes_total", "Changes of the policy, by result.", func(f *figures, sample sampler) {
		sample(float64(f.Settings.Applied), "applied")
		sample(float64(f.Settings.BadFiles), "bad_file")
		sample(float64(f.Settings.BadPeers), "bad_peer")
	}, "result")
	m.add(prometheus.GaugeValue, "policy_info", "1, labelled with the policy in force.", func(f *figures, sample sampler) {
		sample(1, f.Settings.Version, f.Settings.Source, f.Settings.OwnVersion)
	}, "version", "source", "own_version")
	m.gauge("overrides", "Temporary overrides and blocks in force.", func(f *figures) float64 { return float64(f.Settings.Overrides) })
	m.add(prometheus.GaugeValue, "problem", "1 while the node has a problem of that kind.", func(f *figures, sample sampler) {
		problems := m.node.replica.Diagnose(f.Figures)
		for _, kind := range replica.Kinds() {
			sample(one(slices.ContainsFunc(problems, func(p Problem) bool { return p.Kind == kind })), string(kind))
		}
	}, "kind")
	m.add(prometheus.CounterValue, "mistakes_total", "Wrong input that was served all the same, by kind.", func(_ *figures, sample sampler) {
		for kind, count := range m.node.replica.Mistakes.Counts() {
			sample(float64(count), kind)
		}
	}, "kind")
}

func one(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range m.collectors {
		c.Describe(ch)
	}
	for _, r := range m.readings {
		ch <- r.desc
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	for _, c := range m.collectors {
		c.Collect(ch)
	}
	f := m.node.figures()
	for _, r := range m.readings {
		r.read(f, func(value float64, labels ...string) {
			ch <- prometheus.MustNewConstMetric(r.desc, r.kind, value, labels...)
		})
	}
}
