package engine

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// busyPeers is the stream that 19 peers send one member, where each takes 2,500 checks
// a second over 100,000 keys. The peers keep no counts, which a benchmark would time.
type busyPeers struct {
	receiver *Engine
	limits   []*store.Limit
	keys     []store.Key
	rand     *rand.Rand
	now      int64
	heads    [19]int64
	counts   map[[2]int]int64 // by peer and key, in the present slice
	slice    int64
	packets  [][]byte
}

const (
	busyInterval = 200 * time.Millisecond
	busyChecks   = 500 // of one peer in one interval
)

func newBusyPeers(b *testing.B, rates int) *busyPeers {
	p := &busyPeers{rand: rand.New(rand.NewPCG(1, 2)), now: 1, counts: map[[2]int]int64{}}
	config := Config{
		ID: wire.FirstID, SyncInterval: busyInterval, MaxKeys: 1_000_000,
		Send: func(store.ID, []byte, bool) {}, Wake: func() {},
	}
	p.receiver = New(config, 1, meshEpoch)
	p.receiver.SetReady(1)
	for i := range p.heads {
		p.receiver.Joined(1, wire.FirstID+1+store.ID(i))
	}
	sender := New(config, 1, meshEpoch)
	for i := range rates {
		p.limits = append(p.limits, mustLimit(b, sender, store.LimitSpec{Name: "api", Rule: bucket.Rule{Amount: 600 + int64(i), Window: time.Minute}}))
	}
	for i := range 100_000 {
		sum := sha256.Sum256(fmt.Append(nil, i))
		p.keys = append(p.keys, store.Key(sum[:]))
	}
	return p
}

// write makes the next interval's packets.
func (p *busyPeers) write() {
	p.now, p.packets = p.now+int64(busyInterval), p.packets[:0]
	if slice := p.limits[0].Slice(meshEpoch + p.now); slice != p.slice {
		p.slice = slice
		clear(p.counts)
	}
	var w wire.Writer
	for peer := range p.heads {
		id := wire.FirstID + 1 + store.ID(peer)
		flush := func() {
			p.heads[peer]++
			m := wire.Message{Kind: wire.Sync, From: id, Sent: p.now, Head: p.heads[peer], Seq: p.heads[peer], Payload: w.Bytes()}
			p.packets = append(p.packets, bytes.Clone(new(wire.Codec).Append(nil, &m)))
			w.Reset(id)
		}
		w.Reset(id)
		for range busyChecks {
			key := p.rand.IntN(len(p.keys))
			p.counts[[2]int{peer, key}]++
			cells := []wire.Cell{{Slice: p.slice, Replica: id, Count: p.counts[[2]int{peer, key}]}}
			rec := wire.Record{Key: p.keys[key], Shape: &p.limits[key%len(p.limits)].Shape, Cells: cells}
			for !w.Add(&rec, wire.MaxPayload) {
				flush()
			}
		}
		flush()
	}
}

func (p *busyPeers) receive() (size int) {
	for _, packet := range p.packets {
		p.receiver.Receive(p.now, packet)
		size += len(packet)
	}
	return size
}

func (p *busyPeers) tend() {
	p.receiver.Sync(p.now)
	if p.now/int64(store.TendInterval) != (p.now-int64(busyInterval))/int64(store.TendInterval) {
		p.receiver.Tend(p.now, meshEpoch+p.now-1)
	}
}

// BenchmarkReceive gives what a member pays for each count of its peers, once the window
// is full: to receive it, and to sweep. The keys have one rate, or each its own.
func BenchmarkReceive(b *testing.B) {
	for _, rates := range []int{1, 100_000} {
		b.Run(fmt.Sprint("rates=", rates), func(b *testing.B) {
			p := newBusyPeers(b, rates)
			for p.now < int64(75*time.Second) {
				p.write()
				p.receive()
				p.tend()
			}
			var receiving, tending time.Duration
			size := 0
			for b.Loop() {
				b.StopTimer()
				p.write()
				b.StartTimer()
				start := time.Now()
				size += p.receive()
				receiving += time.Since(start)
				start = time.Now()
				p.tend()
				tending += time.Since(start)
			}
			counts := float64(b.N * len(p.heads) * busyChecks)
			b.ReportMetric(float64(receiving)/counts, "ns/count")
			b.ReportMetric(float64(tending)/counts, "sweep-ns/count")
			b.ReportMetric(float64(size)/counts, "B/count")
		})
	}
}
