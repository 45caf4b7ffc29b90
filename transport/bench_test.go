package transport

import (
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
)

type receiver func([]byte)

func (r receiver) Receive(msg []byte) { r(msg) }
func (receiver) Joined(Member)        {}
func (receiver) Gone(Member)          {}

// BenchmarkRoundTrip sends a full encrypted packet to each peer and waits for
// every answer, by Send and, for comparison, by memberlist's own packet path.
func BenchmarkRoundTrip(b *testing.B) {
	send := func(from, to *Transport, msg []byte) error { return from.Send(to.set.ID, msg) }
	stock := func(from, to *Transport, msg []byte) error {
		// PMax 5 adds a checksum, which routes the packet through memberlist on arrival too.
		addr := to.sockets.advertise
		return from.list.SendBestEffort(&memberlist.Node{Addr: addr.Addr().AsSlice(), Port: addr.Port(), PMax: 5}, msg)
	}
	b.Run("peers=1/Send", func(b *testing.B) { roundTrip(b, 1, send) })
	b.Run("peers=1/memberlist", func(b *testing.B) { roundTrip(b, 1, stock) })
	b.Run("peers=19/Send", func(b *testing.B) { roundTrip(b, 19, send) })
	b.Run("peers=19/memberlist", func(b *testing.B) { roundTrip(b, 19, stock) })
}

func roundTrip(b *testing.B, peers int, send func(from, to *Transport, msg []byte) error) {
	cfg := Config{KeyFile: keyFile(b, GenerateKey()), Logger: slog.New(slog.DiscardHandler)}
	answers := make(chan struct{}, peers)
	asker := startWith(b, cfg, receiver(func([]byte) { answers <- struct{}{} }))
	cfg.Join = []string{asker.Addr()}
	nodes := make([]*Transport, peers)
	for i := range nodes {
		var self atomic.Pointer[Transport]
		nodes[i] = startWith(b, cfg, receiver(func(msg []byte) {
			if err := send(self.Load(), asker, msg); err != nil {
				b.Error(err)
			}
		}))
		self.Store(nodes[i])
	}
	eventually(b, "all have joined", func() bool {
		return !slices.ContainsFunc(append(nodes, asker), func(n *Transport) bool { return len(n.Members()) <= peers })
	})

	msg, times := make([]byte, MaxPacket), make([]time.Duration, 0, 1<<20)
	lost := time.NewTimer(0)
	b.ReportAllocs()
	for b.Loop() {
		lost.Reset(10 * time.Second)
		began := time.Now()
		for _, n := range nodes {
			if err := send(asker, n, msg); err != nil {
				b.Fatal(err)
			}
		}
		for range nodes {
			select {
			case <-answers:
			case <-lost.C:
				b.Fatal("a packet was lost")
			}
		}
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(float64(2*peers*len(times))/b.Elapsed().Seconds(), "packets/s")
}
