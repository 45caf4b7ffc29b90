package load

import (
	"runtime"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// Patience is how long a benchmark waits for something that should take a second.
const Patience = 2 * time.Minute

// Must ends the benchmark on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Until calls look until it returns nil, and fails with its last complaint once patience ends.
func Until(tb testing.TB, look func() error) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(20 * time.Millisecond) {
		err := look()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatalf("after %v: %v", Patience, err)
		}
	}
}

// Report gives the figures of a benchmark that is one long run, by their units.
func Report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op") // the length of the run says nothing
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}

// Report gives the percentiles of the times, with units that begin with what.
func (t Times) Report(b *testing.B, what string) {
	Report(b, map[string]float64{
		what + "-p50-µs":   t.Micros(0.5),
		what + "-p99-µs":   t.Micros(0.99),
		what + "-p99.9-µs": t.Micros(0.999),
	})
}

// Heap returns the bytes of the heap that are in use after a full collection.
func Heap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

// CPU returns the seconds of CPU that the process has used, the kernel's included.
func CPU(tb testing.TB) float64 {
	r := prometheus.NewRegistry()
	r.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return Metric(tb, r, "process_cpu_seconds_total", "")
}

// Metric returns the sum of the samples of a counter or a gauge. If label is not
// empty, it takes only those that have a label of that value.
func Metric(tb testing.TB, g prometheus.Gatherer, name, label string) (sum float64) {
	families, err := g.Gather()
	Must(tb, err)
	found := false
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		for _, m := range family.GetMetric() {
			wanted := label == ""
			for _, pair := range m.GetLabel() {
				wanted = wanted || pair.GetValue() == label
			}
			if wanted {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
				found = true
			}
		}
	}
	if !found {
		tb.Fatalf("there is no metric %s{%s}", name, label)
	}
	return sum
}
