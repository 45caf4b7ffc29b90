package ops

import (
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func TestChecksDoNotWaitForSettings(t *testing.T) {
	var l *lone
	sampled := 0
	// A policy is put to the program while the settings are locked.
	l = newLone(t, "1000000/hour", func(*compiled.Policy) error {
		for i := 0; l != nil && i < 100*check.SampleEvery; i++ {
			if l.send(&api.Request{Key: "alice"}, true) {
				sampled++
			}
		}
		return nil
	})
	if err := l.settings.Reload(1); err != nil || sampled < 70 || sampled > 130 {
		t.Errorf("%d checks were sampled, want about 100 (%v)", sampled, err)
	}
}

const gap = time.Second / 50_000

// flood is a replica whose clock moves as under 50,000 requests a second.
type flood struct {
	*lone
	req api.Request
}

func newFlood(b *testing.B, rate string) *flood {
	return &flood{lone: newLone(b, rate, nil), req: api.Request{Limits: []string{"api"}}}
}

func (f *flood) send(watched bool) {
	f.now += int64(gap)
	f.lone.send(&f.req, watched)
}

func (f *flood) fromNextAddress() {
	if !f.req.Addr.IsValid() {
		f.req.Addr = netip.MustParseAddr("11.0.0.0")
	}
	f.req.Addr = f.req.Addr.Next()
}

// BenchmarkRecord times checks with the record and without, in turns, and gives the median ratio.
func BenchmarkRecord(b *testing.B) {
	keys := make([]string, 1<<18)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	for _, c := range []struct {
		name, rate string
		next       func(*flood)
	}{
		{"made-up addresses refused", "0/hour", (*flood).fromNextAddress},
		{"made-up keys refused", "0/hour", func(f *flood) { f.req.Key = keys[f.now/int64(gap)%int64(len(keys))] }},
		{"one client refused", "1/month", func(f *flood) { f.req.Client = "acme" }},
		{"admitted", "1000000000/s", func(f *flood) { f.req.Key = "acme" }},
	} {
		b.Run(c.name, func(b *testing.B) {
			const batch = 1999 // so that each turn meets all keys
			f := newFlood(b, c.rate)
			timed := func(watched bool) float64 {
				began := time.Now()
				for range batch {
					c.next(f)
					f.send(watched)
				}
				return float64(time.Since(began)) / batch
			}
			var ratios, costs []float64
			for b.Loop() {
				without, with := timed(false), timed(true)
				ratios, costs = append(ratios, with/without), append(costs, with)
			}
			slices.Sort(ratios)
			slices.Sort(costs)
			b.ReportMetric(ratios[len(ratios)/2], "with/without")
			b.ReportMetric(costs[len(costs)/2], "ns/op")
		})
	}
}

// BenchmarkRecordUnderAnHourOfFlood refuses 180 million made-up clients, and 900 known ones a minute.
func BenchmarkRecordUnderAnHourOfFlood(b *testing.B) {
	for b.Loop() {
		f := newFlood(b, "0/hour")
		f.req.Client = "acme"
		for range 15 {
			f.send(true)
		}
		for i := 0; f.now < int64(time.Hour); i++ {
			f.fromNextAddress()
			if f.req.Client = ""; i%3333 == 0 {
				f.req.Client = strconv.Itoa(i)
			}
			f.send(true)
		}
		in, err := f.operator.Inquire(b.Context(), f.now, "", api.Subject{Client: "acme"}, 2*time.Hour)
		if err != nil {
			b.Fatal(err)
		}
		in.Hear(f.engine.EndCall(f.engine.Call(f.now, wire.TopicRefusals, in.Body, f.engine.MemberIDs()...)), func(store.ID) string { return "" })
		if got := f.operator.Report(f.now, in).Refusals; len(got) != 1 || got[0].Count != 15 {
			b.Errorf("of 15 refusals an hour ago, these are left: %+v", got)
		}
		full := liveHeap()
		f.operator.refusals = record{}
		b.ReportMetric((full-liveHeap())/1e6, "MB")
		runtime.KeepAlive(f)
	}
}

func liveHeap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}
