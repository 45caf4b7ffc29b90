package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

const metricPrefix = "gossiplimit_"

// metrics is the node's collector. Most figures are read from their owners at each
// scrape, so that a check pays for none. No label ever holds a client or a token.
type metrics struct {
	node       *Node
	registerer prometheus.Registerer // nil unless it has the metrics

	checkTime, holdTime prometheus.Histogram
	snapshots           *prometheus.CounterVec
}

func newMetrics(n *Node) *metrics {
	m := &metrics{
		node: n,
		checkTime: histogram("check_duration_seconds", "Time of one check in 64, with any hold.",
			250e-9, 1e-6, 4e-6, 16e-6, 100e-6, 500e-6, 1e-3, 2e-3, 10e-3, 100e-3),
		holdTime: histogram("hold_duration_seconds", "Time that checks waited for a key's home.",
			250e-6, 500e-6, 1e-3, 2e-3, 5e-3, 20e-3, 100e-3, 500e-3),
		snapshots: prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + "snapshots_total", Help: "Snapshots, by result."}, []string{"result"}),
	}
	for _, result := range []string{"written", "failed", "set_aside"} {
		m.snapshots.WithLabelValues(result) // starts it at 0, so that its first rise shows
	}
	return m
}

func histogram(name, help string, buckets ...float64) prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: metricPrefix + name, Help: help, Buckets: buckets})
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

// Describe implements prometheus.Collector. DescribeByCollect would not do: a metric may
// have no sample yet, as when the policy lists no limit.
func (m *metrics) Describe(ch chan<- *prometheus.Desc) {
	m.checkTime.Describe(ch)
	m.holdTime.Describe(ch)
	m.snapshots.Describe(ch)
	m.node.writeMetrics(func(desc *prometheus.Desc, _ prometheus.ValueType) sampler {
		ch <- desc
		return func(float64, ...string) {}
	})
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	m.checkTime.Collect(ch)
	m.holdTime.Collect(ch)
	m.snapshots.Collect(ch)
	m.node.writeMetrics(func(desc *prometheus.Desc, kind prometheus.ValueType) sampler {
		return func(value float64, labels ...string) {
			ch <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
		}
	})
}

// A scrape is told of each metric, and returns what takes that metric's samples.
type scrape func(*prometheus.Desc, prometheus.ValueType) sampler

type sampler func(value float64, labels ...string)

func (s scrape) gauges(name, help string, labels ...string) sampler {
	return s(prometheus.NewDesc(metricPrefix+name, help, labels, nil), prometheus.GaugeValue)
}

func (s scrape) counters(name, help string, labels ...string) sampler {
	return s(prometheus.NewDesc(metricPrefix+name, help, labels, nil), prometheus.CounterValue)
}

func (s scrape) gauge(name, help string, value float64)  { s.gauges(name, help)(value) }
func (s scrape) counter(name, help string, value uint64) { s.counters(name, help)(float64(value)) }

func (n *Node) writeMetrics(s scrape) {
	f := n.figures()
	n.writeDecisions(s, f)
	n.writeCluster(s, f)
	n.writeAdmission(s, f)
	writePlans(s, f)
	n.writeSettings(s, f)
}

func (n *Node) writeDecisions(s scrape, f *figures) {
	decisions := s.counters("decisions_total", "Decisions, by limit and result.", "limit", "result")
	for _, l := range n.rules().Limits() {
		for r := range check.Reasons {
			decisions(float64(l.Counts().Load(r)), l.Name(), r.String())
		}
	}
	s.gauge("keys", "Keys in the table.", float64(f.Keys))
	s.gauge("max_keys", "Size of the key table.", float64(n.cfg.MaxKeys))
	s.counter("overflows_total", "Charges that fell on a coarse local counter, because the table was full.", f.Overflows)
	s.gauge("overshoot_ratio", "The most that any key has lately been over its limit, as a fraction of it.", f.Overshoot)
}

func (n *Node) writeCluster(s scrape, f *figures) {
	reachable, _ := n.engine.Side()
	s.gauge("ready", "1 if the node is ready.", one(n.Ready()))
	s.gauge("cluster_members", "Live members, this one included.", float64(n.Members()))
	s.gauge("cluster_reachable_members", "Members that have lately answered, this one included.", float64(reachable))
	s.counter("join_failures_total", "Failed attempts on seeds and lost members.", f.transport.JoinFailures)
	s.gauge("clock_skew_seconds", "How far the wall clock is from the cluster's time, or from any peer's wall clock.", f.ClockSkew().Seconds())

	bytes := s.counters("sync_bytes_total", "Bytes of sync messages, by direction.", "direction")
	bytes(float64(f.BytesSent), "sent")
	bytes(float64(f.BytesReceived), "received")
	packets := s.counters("sync_packets_total", "Sync messages, by direction.", "direction")
	packets(float64(f.PacketsSent), "sent")
	packets(float64(f.PacketsReceived), "received")
	lag := f.Worst(func(p gossip.PeerStats) time.Duration { return p.Lag })
	s.gauge("sync_lag_seconds", "Age of the oldest change that some peer has not acked.", lag.Seconds())
	s.counter("sync_repairs_total", "Lost batches that came on request.", f.Repairs)
	s.counter("sync_transfers_total", "Copies of a peer's table that were begun.", f.Transfers)

	drops := s.counters("drops_total", "Messages, or parts of them, not used or not sent, by reason.", "reason")
	for reason, count := range f.Drops {
		drops(float64(count), store.Drop(reason).String())
	}
	drops(float64(f.transport.SendDrops+f.transport.ReliableDrops), "send_failed")
	drops(float64(f.transport.ReceiveDrops), "receive_queue_full")
	drops(float64(f.transport.Rejected), "wrong_key_or_cluster")

	reloads := s.counters("gossip_key_reloads_total", "Changes of the key file, by result.", "result")
	reloads(float64(f.transport.KeyReloads), "loaded")
	reloads(float64(f.transport.KeyErrors), "failed")
}

func (n *Node) writeAdmission(s scrape, f *figures) {
	roundTrip := f.Worst(func(p gossip.PeerStats) time.Duration { return p.RTT })
	s.gauge("peer_round_trip_seconds", "Usual round trip to the slowest peer.", roundTrip.Seconds())
	s.gauge("max_hold_seconds", "The longest that a check waits for its key's home.", n.cfg.longestWait().Seconds())
	s.gauge("waiting_checks", "Checks that wait for a home now.", float64(f.Waiting))
	s.counter("holds_total", "Checks that waited for a home.", f.Holds)
	s.counter("slow_holds_total", "Checks that waited for over 2 ms.", f.Slow)
	s.counter("homes_passed_over_total", "Times that a silent home was passed over.", f.PassedOver)
	s.counter("decided_alone_total", "Checks that needed their home's answer, and were decided without it.", f.Alone)
	s.counter("holds_past_budget_total", "Checks decided at once, because too many were waiting.", f.PastBudget)
	s.counter("rounds_total", "Times that this node asked a key's home, for one check or several.", f.Statements)
	s.counter("warnings_total", "Times that this node, as a home, told every peer that a key is nearly full.", f.Warnings)
}

func writePlans(s scrape, f *figures) {
	s.gauge("plan_cache_tokens", "Tokens cached with an account.", float64(f.plans.Known))
	s.gauge("plan_source_failing", "1 if the last plan lookup failed.", one(f.plans.Failing))
	s.counter("plan_lookups_total", "Calls to the plan source.", f.plans.Lookups)
	s.counter("plan_lookup_failures_total", "Calls to the plan source that failed.", f.plans.Failures)
	s.counter("plan_lookups_missed_total", "Requests that went without their plan lookup.", f.Misses)
	s.counter("plan_lookups_dropped_total", "Plan lookups not made, because of their cap.", f.plans.Dropped)
}

func (n *Node) writeSettings(s scrape, f *figures) {
	changes := s.counters("policy_changes_total", "Changes of the policy, by result.", "result")
	changes(float64(f.Settings.Applied), "applied")
	changes(float64(f.Settings.BadFiles), "bad_file")
	changes(float64(f.Settings.BadPeers), "bad_peer")
	info := s.gauges("policy_info", "1, labelled with the policy in force.", "version", "source", "own_version")
	info(1, f.Settings.Version, f.Settings.Source, f.Settings.OwnVersion)
	s.gauge("overrides", "Temporary overrides and blocks in force.", float64(f.Settings.Overrides))

	present := n.replica.Diagnose(f.Figures)
	problems := s.gauges("problem", "1 while the node has a problem of that kind.", "kind")
	for _, kind := range replica.Kinds() {
		has := slices.ContainsFunc(present, func(p Problem) bool { return p.Kind == kind })
		problems(one(has), string(kind))
	}
	mistakes := s.counters("mistakes_total", "Wrong input that was served all the same, by kind.", "kind")
	for kind, count := range n.replica.Mistakes.Counts() {
		mistakes(float64(count), kind)
	}
}

func one(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
