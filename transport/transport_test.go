package transport

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
	"go.uber.org/goleak"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func TestMessagesOfTheLargestSize(t *testing.T) {
	t.Parallel()
	for _, keys := range []string{"", keyFile(t, GenerateKey())} {
		cfg := Config{KeyFile: keys, Cluster: strings.Repeat("c", maxClusterName)}
		a := start(t, cfg)
		cfg.Join = []string{a.Addr()}
		b := start(t, cfg)
		converge(t, a, b)

		packet, stream := bytes.Repeat([]byte("p"), MaxPacket), bytes.Repeat([]byte("s"), MaxReliable)
		must(t, a.Send(b.set.ID, packet))
		// On a starved machine so long a message can outlast its stream, and is then lost.
		for try := 0; try < 10 && !b.got(stream); try++ {
			must(t, a.SendReliable(b.set.ID, stream))
			within(streamTimeout, func() bool { return b.got(stream) })
		}
		eventually(t, "both arrive", func() bool { return b.got(packet) && b.got(stream) })
		a.outbox.senders.Wait()
		lost := a.Stats().ReliableDrops
		wire := a.sockets.envelope.seal(nil, typeUser, packet)
		if len(wire) > 1400 || bytes.Contains(wire, packet) != (keys == "") {
			t.Errorf("key file %q: a datagram of %d bytes, in the clear: %v", keys, len(wire), bytes.Contains(wire, packet))
		}

		for _, c := range []struct{ got, want error }{
			{a.Send(b.set.ID, make([]byte, MaxPacket+1)), errSize},
			{a.Send(b.set.ID, nil), errSize},
			{a.Send(a.set.ID, packet), errUnknownMember},
			{a.SendReliable(b.set.ID, make([]byte, MaxReliable+1)), errSize},
		} {
			if !errors.Is(c.got, c.want) {
				t.Errorf("got %v, want %v", c.got, c.want)
			}
		}
		if s := a.Stats(); s.SendDrops != 3 || s.ReliableDrops != lost+1 {
			t.Errorf("sender: %+v", s)
		}
	}
}

// The packet path restates memberlist's format, so an upgrade must not part the two.
func TestPacketsAreMemberlistUserMessages(t *testing.T) {
	t.Parallel()
	keys := keyFile(t, GenerateKey())
	a := start(t, Config{KeyFile: keys})
	b := start(t, Config{KeyFile: keys, Join: []string{a.Addr()}})
	converge(t, a, b)
	must(t, a.list.SendToAddress(memberlist.Address{Addr: b.Addr()}, []byte("theirs")))
	b.sockets.packets <- &memberlist.Packet{Buf: a.sockets.envelope.seal(nil, typeUser, []byte("ours")), From: &net.UDPAddr{}}
	eventually(t, "each reads the other's", func() bool { return b.got([]byte("theirs")) && b.got([]byte("ours")) })
}

func TestStrayTrafficIsCountedAndWarnedOfOnce(t *testing.T) {
	t.Parallel()
	a := start(t, Config{KeyFile: keyFile(t, GenerateKey())})
	good := a.sockets.envelope.seal(nil, typeUser, []byte("hello"))
	udp, err := net.Dial("udp", a.Addr())
	must(t, err)
	defer udp.Close()
	for i := range good {
		flipped := bytes.Clone(good)
		flipped[i] ^= 1
		for _, bad := range [][]byte{flipped, good[:i]} {
			_, err = udp.Write(bad)
			must(t, err)
		}
	}
	tcp, err := net.Dial("tcp", a.Addr())
	must(t, err)
	defer tcp.Close()
	_, err = tcp.Write([]byte("GET / HTTP/1.1\r\n\r\n"))
	must(t, err)
	eventually(t, "all are rejected", func() bool { return a.Stats().Rejected >= uint64(2*len(good)+1) })
	if lines := strings.Count(a.logged(), "\n"); a.received() != 0 || lines > 4 {
		t.Errorf("%+v\n%s", a.Stats(), a.logged())
	}
}

func TestCloseHandsOverAndIsNoFailure(t *testing.T) {
	a := start(t, Config{})
	b := start(t, Config{Join: []string{a.Addr()}})
	converge(t, a, b)
	for i := range 20 {
		must(t, b.SendReliable(a.set.ID, []byte{byte(i)}))
	}
	must(t, b.Close(context.Background()))
	must(t, b.Close(context.Background()))
	converge(t, a)
	eventually(t, "the queue arrives", func() bool { return a.received() == 20 })
	eventually(t, "nobody is sought", func() bool { return len(a.roster.missing()) == 0 })
	if a.logged() != "" || b.logged() != "" {
		t.Errorf("logs:\n%s%s", a.logged(), b.logged())
	}
	if err := b.Send(a.set.ID, []byte("late")); !errors.Is(err, errClosed) {
		t.Errorf("Send after Close: %v", err)
	}
	b.roster.NotifyMsg([]byte("late"))
	if b.got([]byte("late")) {
		t.Error("the Handler was called after Close")
	}
}

// blackHole takes connections into its backlog and never reads or answers.
func blackHole(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l.Addr().String()
}

func TestCloseEndsStuckJoinsAndStreams(t *testing.T) {
	defer goleak.VerifyNone(t, append(probing, goleak.IgnoreCurrent())...)
	keys := keyFile(t, GenerateKey())
	a := start(t, Config{KeyFile: keys})
	b := start(t, Config{KeyFile: keys, Join: []string{blackHole(t), a.Addr()}})
	<-b.SeedsTried()
	if len(b.Members()) != 2 {
		t.Fatal("SeedsTried came before the seed was joined")
	}
	a.crash()
	silent, err := net.Dial("tcp", b.Addr())
	must(t, err)
	defer silent.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	began := time.Now()
	must(t, b.Close(ctx))
	if took := time.Since(began); took > streamTimeout/4 {
		t.Errorf("Close took %v, so it waited out a timeout", took)
	}
}

func TestStalledPeerFillsOnlyItsOwnQueue(t *testing.T) {
	t.Parallel()
	var count counters
	var delivered atomic.Int64
	unstall := make(chan struct{})
	o := &outbox{count: &count, queues: map[uint64]*queue{}, send: func(to *peer, _ []byte) error {
		if to.ID == 1 {
			<-unstall
			return errBlocked
		}
		delivered.Add(1)
		return nil
	}}
	addr := netip.MustParseAddrPort("127.0.0.1:1")
	stalled, healthy := &peer{Member: Member{ID: 1}, addr: addr}, &peer{Member: Member{ID: 2}, addr: addr}
	for range peerMessages {
		must(t, o.add(stalled, []byte("x")))
	}
	if err := o.add(stalled, []byte("x")); !errors.Is(err, errQueueFull) {
		t.Errorf("past the cap: %v", err)
	}
	must(t, o.add(healthy, []byte("x")))
	eventually(t, "the healthy peer is served", func() bool { return delivered.Load() == 1 })
	close(unstall)
	o.close()
	if drops := count.reliableDrops.Load(); drops != peerMessages || o.bytes != 0 {
		t.Errorf("%d drops, %d bytes still queued", drops, o.bytes)
	}
}

func TestQueuedBytesAreCapped(t *testing.T) {
	t.Parallel()
	unstall := make(chan struct{})
	o := &outbox{count: new(counters), queues: map[uint64]*queue{}, send: func(*peer, []byte) error {
		<-unstall
		return nil
	}}
	msg := make([]byte, MaxReliable)
	for id, want := range []int{peerBytes, outboxBytes - peerBytes, 0} {
		queued := 0
		for o.add(&peer{Member: Member{ID: uint64(id)}}, msg) == nil {
			queued += len(msg)
		}
		if queued != want {
			t.Errorf("peer %d has %d bytes queued, want %d", id, queued, want)
		}
	}
	close(unstall)
	o.close()
	if err := o.add(new(peer), msg); !errors.Is(err, errClosed) || o.bytes != 0 {
		t.Errorf("once closed: %v, with %d bytes queued", err, o.bytes)
	}
}

func TestInboundStreamsAreCappedAndFreed(t *testing.T) {
	a := start(t, Config{})
	var silent []net.Conn
	for range maxInbound + 1 {
		conn, err := net.Dial("tcp", a.Addr())
		must(t, err)
		silent = append(silent, conn)
	}
	eventually(t, "one is dropped", func() bool { return a.Stats().ReceiveDrops > 0 })
	for _, conn := range silent {
		must(t, conn.Close())
	}
	converge(t, a, start(t, Config{Join: []string{a.Addr()}}))
}

func TestDatagramsFitTheLeastMTUOfIPv6(t *testing.T) {
	t.Parallel()
	const headers = 40 + 8
	keys, err := loadKeyring(keyFile(t, GenerateKey()))
	must(t, err)
	sealed := newEnvelope(strings.Repeat("c", maxClusterName), keys).seal(nil, typeUser, make([]byte, MaxPacket))
	if headers+len(sealed) > 1280 || MaxPacket != wire.MaxPacket {
		t.Errorf("a message of %d bytes takes %d, and wire makes them up to %d", MaxPacket, headers+len(sealed), wire.MaxPacket)
	}
}
