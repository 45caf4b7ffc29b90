package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// listenBoth takes a free loopback port for both TCP and UDP.
func listenBoth(b *testing.B) (net.Listener, net.PacketConn) {
	for range 100 {
		streams, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			b.Fatal(err)
		}
		if packets, err := net.ListenPacket("udp", streams.Addr().String()); err == nil {
			return streams, packets
		}
		streams.Close()
	}
	b.Fatal("no port is free for both TCP and UDP")
	return nil, nil
}

// newSleep returns an exact sleep. time.Sleep would round up to a millisecond, and a sleep
// in a system call would keep a core from the nodes.
func newSleep(b *testing.B) func(time.Duration) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		b.Fatal(err)
	}
	timer := os.NewFile(uintptr(fd), "timer")
	b.Cleanup(func() { timer.Close() })
	return func(d time.Duration) {
		if d > 0 && unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) == nil {
			_, _ = timer.Read(make([]byte, 8)) // it fails once the benchmark is over
		}
	}
}

// relay returns an address that passes all on to another, and delays the datagrams.
func relay(b *testing.B, to net.Addr, delay time.Duration) string {
	type datagram struct {
		due  time.Time
		data []byte
	}
	streams, packets := listenBoth(b)
	b.Cleanup(func() { streams.Close(); packets.Close() })
	queue, sleep := make(chan datagram, 4096), newSleep(b)
	go func() {
		defer close(queue)
		for buf := make([]byte, 2048); ; {
			n, _, err := packets.ReadFrom(buf)
			if err != nil {
				return
			}
			queue <- datagram{time.Now().Add(delay), bytes.Clone(buf[:n])}
		}
	}()
	go func() {
		for d := range queue {
			sleep(time.Until(d.due))
			_, _ = packets.WriteTo(d.data, to) // a lost datagram is no error
		}
	}()
	go func() {
		for {
			in, err := streams.Accept()
			if err != nil {
				return
			}
			go splice(in, to.String())
		}
	}()
	return streams.Addr().String()
}

func splice(in net.Conn, to string) {
	defer in.Close()
	out, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer out.Close()
	go func() { _, _ = io.Copy(out, in); out.Close() }()
	_, _ = io.Copy(in, out)
}

func relayedCluster(b *testing.B, size int, delay time.Duration) *Cluster {
	c := new(Cluster)
	cfg := node.Config{
		Policy: &policy.Policy{Limits: []policy.Limit{{Name: api, Rate: policy.PerMinute(5)}}}, Logger: slog.New(slog.DiscardHandler),
	}
	for range size {
		streams, packets := listenBoth(b)
		streams.Close()
		packets.Close()
		cfg.GossipBind, cfg.GossipAdvertise = streams.Addr().String(), relay(b, packets.LocalAddr(), delay)
		n, err := node.Start(b.Context(), cfg)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { n.Close() })
		c.Nodes, cfg.GossipJoin = append(c.Nodes, n), append(cfg.GossipJoin, cfg.GossipAdvertise)
	}
	if err := c.WaitMembers(b.Context(), size); err != nil {
		b.Fatal(err)
	}
	time.Sleep(3 * time.Second) // the homes settle, and the round trips are measured
	return c
}

// BenchmarkHeldChecks times the checks that wait for their home, on five real nodes at
// default flags. Relays delay each datagram. Every key is new, under a limit of 5, so every
// check asks, and all but those at home wait.
func BenchmarkHeldChecks(b *testing.B) {
	for _, delay := range []time.Duration{600 * time.Microsecond, time.Millisecond, 5 * time.Millisecond} {
		b.Run(fmt.Sprint("one-way=", delay), func(b *testing.B) {
			c := relayedCluster(b, 5, delay)
			var held []time.Duration
			for i := 0; b.Loop(); i++ {
				began := time.Now()
				d, err := c.Nodes[i%5].Allow(context.Background(), api, strconv.Itoa(i))
				if err != nil || !d.Allowed {
					b.Fatalf("got %+v, %v", d, err)
				}
				if took := time.Since(began); took > time.Millisecond {
					held = append(held, took)
				}
			}
			slices.Sort(held)
			within, _ := slices.BinarySearch(held, 2*time.Millisecond)
			b.ReportMetric(100*float64(within)/float64(len(held)), "%within-2ms")
			b.ReportMetric(float64(held[len(held)/2].Microseconds()), "p50-µs")
			b.ReportMetric(float64(held[len(held)*99/100].Microseconds()), "p99-µs")
		})
	}
}
