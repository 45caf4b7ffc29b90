//go:build e2e && unix

package e2e

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"
)

// startBehindRelays starts nodes that each advertise a relay, so that every datagram between
// them takes at least that much longer. It returns once they have measured so.
func (c *cluster) startBehindRelays(size int, delay time.Duration) (nodes []*process) {
	c.t.Helper()
	for range size {
		relay := bindPort(c.t)
		own := bindPort(c.t)
		own.close() // for the node to take
		go relay.passDatagrams(own.udp.LocalAddr(), delay)
		go relay.passStreams(own.addr())
		nodes = append(nodes, c.join(nodes, "-gossip-bind", own.addr(), "-gossip-advertise", relay.addr()))
	}
	awaitWhole(c.t, nodes)
	for _, p := range nodes {
		await(c.t, "a round trip through two relays at "+p.Gossip, true, func() bool {
			return p.exactMetric("peer_round_trip_seconds") >= 2*delay.Seconds()
		})
	}
	return nodes
}

// port is one number on loopback, bound for both protocols as a gossip port is.
type port struct {
	tcp net.Listener
	udp net.PacketConn
}

func bindPort(t *testing.T) port {
	t.Helper()
	for {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		if udp, err := net.ListenPacket("udp", tcp.Addr().String()); err == nil {
			p := port{tcp, udp}
			t.Cleanup(p.close)
			return p
		}
		tcp.Close() // its number is taken for UDP
	}
}

func (p port) addr() string { return p.tcp.Addr().String() }

func (p port) close() {
	p.tcp.Close()
	p.udp.Close()
}

// passDatagrams keeps their order. It needs no way back, since a node answers to the address
// that its peer advertises.
func (p port) passDatagrams(to net.Addr, delay time.Duration) {
	type datagram struct {
		data []byte
		due  time.Time
	}
	line := make(chan datagram, 4096)
	defer close(line)
	go func() {
		for d := range line {
			time.Sleep(time.Until(d.due))
			_, _ = p.udp.WriteTo(d.data, to) // a network may lose it too
		}
	}()
	buf := make([]byte, 64<<10)
	for {
		n, _, err := p.udp.ReadFrom(buf)
		if err != nil {
			return
		}
		line <- datagram{bytes.Clone(buf[:n]), time.Now().Add(delay)}
	}
}

// passStreams adds no delay, since no check waits for a stream.
func (p port) passStreams(to string) {
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // the ends see any failure
		to.Close()
	}
	for {
		in, err := p.tcp.Accept()
		if err != nil {
			return
		}
		out, err := net.Dial("tcp", to)
		if err != nil {
			in.Close()
			continue
		}
		go pipe(in, out)
		go pipe(out, in)
	}
}
