package bench

import (
	"cmp"
	"context"
	"flag"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
)

var soakTime = flag.Duration("soak", 0, "how long BenchmarkSoak runs (default 10m, or seconds with -short)")

func suite() Suite {
	if testing.Short() {
		return Quick()
	}
	return Full()
}

func report(b *testing.B, run func(context.Context) ([]Figure, error)) {
	for b.Loop() {
		figures, err := run(b.Context())
		if err != nil {
			b.Fatal(err)
		}
		for _, f := range figures {
			b.ReportMetric(f.Value, strings.NewReplacer(",", "", " ", "-").Replace(f.Name))
		}
	}
	b.ReportMetric(0, "ns/op")
}

func BenchmarkThroughput(b *testing.B) { report(b, suite().Throughput.Run) }
func BenchmarkCatchUp(b *testing.B)    { report(b, suite().CatchUp.Run) }
func BenchmarkStalls(b *testing.B)     { report(b, suite().Stalls.Run) }
func BenchmarkMemory(b *testing.B)     { report(b, suite().Memory.Run) }

func BenchmarkSoak(b *testing.B) {
	soak := suite().Soak
	soak.Duration = cmp.Or(*soakTime, soak.Duration)
	report(b, soak.Run)
}

// The benchmarks rest on this comparison, so it has to notice one stray count.
func TestComparisonFindsAWrongCount(t *testing.T) {
	ctx, keys := t.Context(), load.Keys(100)
	c, err := filledNode(ctx, keys, node.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if err := c.agreeOnAll(ctx, keys, len(keys)); err != nil {
		t.Fatal(err)
	}
	if _, err := c.allow(0, keys[99]); err != nil {
		t.Fatal(err)
	}
	if err := c.agreeOnAll(ctx, keys, len(keys)); err == nil || !strings.Contains(err.Error(), "counts 2 for "+keys[99]) {
		t.Errorf("got %v, want the stray count of %s", err, keys[99])
	}
}
