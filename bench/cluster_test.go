package bench

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/cluster"
	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
)

// workers is how many checks of an open loop may run at once.
const workers = 64

// BenchmarkCluster puts 50,000 checks/s over 100,000 keys on twenty nodes, and then compares
// every node's count of every key with what was admitted.
func BenchmarkCluster(b *testing.B) {
	const nodes, rate, length = 20, 50_000, 10 * time.Second
	c := cluster.Start(b, nodes, node.Config{Policy: cluster.Policy(ample, time.Minute)})
	keys := load.Keys(100_000)

	var run load.Run
	took := reportCost(b, c, "busy", func() {
		run = load.Open(b.Context(), rate, length, workers, func(i int) (bool, error) {
			n, k := load.Spread(i, nodes, len(keys))
			return c.Allow(n, keys[k])
		})
	})
	ended := time.Now()
	load.Must(b, run.AllAdmitted())
	c.WaitSynced()
	load.Report(b, map[string]float64{"checks/s": float64(run.Total()) / took.Seconds(), "s-to-agree": time.Since(ended).Seconds()})
	// A wrong count fails at once: waiting for it would hide lag.
	load.Must(b, c.Agree(cluster.Limit, keys, run.Total()))
	run.Call.Report(b, "call")
	run.Due.Report(b, "due")
	reportCost(b, c, "idle", func() { time.Sleep(2 * time.Second) })
}

// reportCost gives what a node sends and computes while some work goes on. Bytes are those of
// the sync, before encryption and headers. CPU is the whole process's, with the making of the load.
func reportCost(b *testing.B, c *cluster.Cluster, state string, work func()) (took time.Duration) {
	sent := func() (bytes float64) {
		for i := range c.Nodes {
			bytes += c.Metric(i, "sync_bytes_total", "sent")
		}
		return bytes
	}
	bytes, cpu, began := sent(), load.CPU(b), time.Now()
	work()
	took = time.Since(began)
	nodeSeconds := took.Seconds() * float64(len(c.Nodes))
	load.Report(b, map[string]float64{
		state + "-sync-KB/s/node": (sent() - bytes) / 1000 / nodeSeconds,
		state + "-%core/node":     (load.CPU(b) - cpu) * 100 / nodeSeconds,
	})
	return took
}

// filledNode returns a cluster of one, which has spent once on each key.
func filledNode(tb testing.TB, keys []string, snapshotEvery time.Duration) *cluster.Cluster {
	c := cluster.Start(tb, 1, node.Config{
		Policy: cluster.Policy(ample, time.Hour), SnapshotInterval: snapshotEvery, ReadyTimeout: load.Patience,
		MaxKeys: max(node.DefaultMaxKeys, 2*len(keys)), // keys that clients can make up get only a part of the table
	})
	filled := load.Closed(tb.Context(), len(keys), 1, func(i int) (bool, error) { return c.Allow(0, keys[i]) })
	load.Must(tb, filled.AllAdmitted())
	wantKeys(tb, c, 0, len(keys))
	return c
}

func wantKeys(tb testing.TB, c *cluster.Cluster, number, want int) {
	if got := int(c.Metric(number, "keys", "")); got != want {
		tb.Fatalf("node %d has %d keys, want %d", number, got, want)
	}
}

// BenchmarkCatchUp times a new node from its start until it is ready, beside one that has a
// million keys and takes 10,000 checks/s. The checks' times are the donor's.
func BenchmarkCatchUp(b *testing.B) {
	keys := load.Keys(1_000_000)
	c := filledNode(b, keys, 0)
	donor := c.Nodes[0]
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	ran := make(chan load.Run, 1)
	go func() {
		ran <- load.Open(ctx, 10_000, load.Patience, workers, func(i int) (bool, error) {
			d, err := donor.Allow(b.Context(), cluster.Limit, keys[i%len(keys)])
			return d.Allowed, err
		})
	}()

	began := time.Now()
	c.Add()
	load.Report(b, map[string]float64{"s-to-catch-up": time.Since(began).Seconds()})
	wantKeys(b, c, 1, len(keys))
	stop()
	run := <-ran
	load.Must(b, run.AllAdmitted())
	run.Call.Report(b, "call")
	c.WaitSynced()
	load.Must(b, c.Agree(cluster.Limit, keys, len(keys)+run.Total()))
}

// BenchmarkStalls times 500,000 checks on a node with a million keys, while it sweeps its table,
// syncs with a peer and writes snapshots. As many go to a control: a node in the same process with
// one key, no peer and no snapshots. Its stalls are those of the machine, the scheduler and the
// collector, which the other's include too.
func BenchmarkStalls(b *testing.B) {
	const rate, length = 25_000, 20 * time.Second
	keys := load.Keys(1_000_000)
	c := filledNode(b, keys, length/4)
	c.Config.SnapshotInterval = 0 // the peer's would only take a core from the node that is measured
	c.Add()
	control := cluster.Start(b, 1, node.Config{Policy: cluster.Policy(ample, time.Second)})

	before := c.Metric(0, "snapshots_total", "written")
	run := load.Open(b.Context(), 2*rate, length, workers, func(i int) (bool, error) {
		if i%2 == 1 {
			return control.Allow(0, keys[0])
		}
		return c.Allow(0, keys[i/2%len(keys)])
	})
	load.Must(b, run.AllAdmitted())
	if c.Metric(0, "snapshots_total", "written") == before {
		b.Fatal("no snapshot was written during the load")
	}
	var times [2]load.Times
	for i, t := range run.Call {
		times[i%2] = append(times[i%2], t)
	}
	reportStalls(b, "", times[0])
	reportStalls(b, "control-", times[1])
	c.WaitSynced()
	load.Must(b, c.Agree(cluster.Limit, keys, len(keys)+len(times[0])))
}

func reportStalls(b *testing.B, prefix string, times load.Times) {
	stalled := 0.0
	for _, t := range times {
		if t > 2*time.Millisecond {
			stalled++
		}
	}
	load.Report(b, map[string]float64{
		prefix + "over-2ms-in-50000": stalled * 50_000 / float64(len(times)),
		prefix + "slowest-µs":        times.Micros(1),
	})
}

// The benchmarks rest on this comparison, so it has to notice one stray count.
func TestComparisonFindsAWrongCount(t *testing.T) {
	keys := load.Keys(100)
	c := filledNode(t, keys, 0)
	load.Must(t, c.Agree(cluster.Limit, keys, len(keys)))
	_, err := c.Allow(0, keys[99])
	load.Must(t, err)
	if err := c.Agree(cluster.Limit, keys, len(keys)); err == nil || !strings.Contains(err.Error(), "counts 2 for "+keys[99]) {
		t.Errorf("got %v, want the stray count of %s", err, keys[99])
	}
}
