package replay

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// BenchmarkMillionLines times the whole command on one node: a day's combined
// log from 50,000 clients of unequal pace.
func BenchmarkMillionLines(b *testing.B) {
	const lines = 1_000_000
	r := rand.New(rand.NewPCG(1, 0))
	pace := rand.NewZipf(r, 1.1, 10, 49_999)
	start := time.Date(2025, time.March, 1, 0, 0, 0, 0, time.UTC)
	var text strings.Builder
	for i := range lines {
		client := pace.Uint64()
		clf(&text, fmt.Sprintf("10.0.%d.%d", client/256, client%256), start.Add(24*time.Hour/lines*time.Duration(i)), fmt.Sprint("/items/", r.IntN(5000)))
	}
	log := write(b, text.String())
	for _, c := range []struct{ name, keys string }{
		{"sliding-window", "rate: 10/min"},
		{"token-bucket", "rate: 10/min, algorithm: token-bucket"},
		{"daily-quota", "rate: 1000/day, algorithm: fixed-window"},
		{"concurrency", "concurrency: 2"},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if out := output(b, oneLimit(c.keys), "", log); !strings.HasPrefix(out, "1,000,000 requests") {
					b.Fatal(out)
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/op")
		})
	}
}
