package replica

import (
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/refusals"
	"github.com/gossiplimit/gossiplimit/node/internal/settings"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const gap = time.Second / 50_000

// flood is a replica whose clock moves as under 50,000 requests a second.
type flood struct {
	*Replica
	b    *testing.B
	now  int64
	call Call
	req  decide.Request
}

func newFlood(b *testing.B, rate string) *flood {
	r := loneWith(b, "limits: [{name: api, rate: "+rate+"}]", nil).Replica
	return &flood{Replica: r, b: b, now: 1, req: decide.Request{Limits: []string{"api"}}}
}

// send checks the request. Unless recorded, it ends as End would with no record.
func (f *flood) send(recorded bool) {
	f.now += int64(gap)
	if _, err := f.Check(f.b.Context(), f.now, &f.req, &f.call); err != nil {
		f.b.Fatal(err)
	}
	var dec decide.Decision
	if recorded {
		f.End(&f.call, &dec, nil)
		return
	}
	f.call.End(&dec, nil)
	if f.random(&f.call) < 1<<32/sampleEvery {
		f.hotKeys.observe(f.now, &f.call.Check)
	}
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
			timed := func(recorded bool) float64 {
				began := time.Now()
				for range batch {
					c.next(f)
					f.send(recorded)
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
		in, err := f.Inquire(b.Context(), f.now, "", &decide.Request{Client: "acme"}, 2*time.Hour)
		if err != nil {
			b.Fatal(err)
		}
		in.Hear(f.Engine.EndCall(f.Engine.Call(f.now, wire.TopicRefusals, in.Body, f.Engine.MemberIDs()...)), func(engine.ID) string { return "" })
		if got := f.Report(f.now, in).Refusals; len(got) != 1 || got[0].Count != 15 {
			b.Errorf("of 15 refusals an hour ago, these are left: %+v", got)
		}
		full := liveHeap()
		f.refusals = refusals.Record{}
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

func TestRemovedOverridesFreeTheirRoom(t *testing.T) {
	r, now := newLone(t, nil), int64(1)
	for i := range 9900 {
		if err := r.Engine.Put(now, "override/removed"+strconv.Itoa(i), nil, r.Engine.Time(now)+int64(time.Hour)); err != nil {
			t.Fatal(err)
		}
		if i != 9000 {
			continue
		}
		o, err := r.Settings.SetOverride(t.Context(), now, &decide.Request{Client: "acme"}, settings.Terms{Block: true}, time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		if err := r.Settings.RemoveOverride(now, o.ID()); err != nil {
			t.Fatal(err)
		}
		now += int64(6 * time.Second)
		r.Engine.Tend(now, r.Engine.Time(now))
	}
	if kept := len(r.Engine.Documents()); kept > 3900 || kept < 3899 {
		t.Errorf("%d documents are kept, want the last 3,000 removals and the 899 since", kept)
	}
}
