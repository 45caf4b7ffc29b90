package transport

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"
	"golang.org/x/sync/errgroup"
)

const (
	socketBuffer = 4 << 20
	packetQueue  = 1024
	// maxDrained keeps a stream of packets from holding up a caller of Drain for long.
	maxDrained = 256
	// errorPause keeps a socket error that persists from spinning a core.
	errorPause = 10 * time.Millisecond
)

// sockets is the memberlist.Transport. It delivers user packets itself, from
// the goroutine that reads them, and passes the rest to memberlist.
type sockets struct {
	bound, advertise netip.AddrPort
	envelope         *envelope
	reachable        func(string) bool
	roster           *roster // set by serve
	log              *logger
	count            *counters

	udp     *net.UDPConn
	raw     syscall.RawConn // of udp
	inbox   inbox
	writers sync.Pool // of *writer
	packets chan *memberlist.Packet

	tcp     *net.TCPListener
	inbound errgroup.Group // has a goroutine for each stream that was accepted and is open
	streams chan net.Conn

	life    context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup
}

// inbox is held from reading a datagram until it has been delivered. So the usual reader
// and Drain keep the order of arrival, and a request cannot overtake word of a freed slot.
type inbox struct {
	sync.Mutex
	buf, scratch [2 * maxDatagram]byte
}

func listen(set settings, env *envelope, log *logger, count *counters) (*sockets, error) {
	s := &sockets{
		envelope: env, reachable: set.Reachable, log: log, count: count,
		packets: make(chan *memberlist.Packet, packetQueue),
		streams: make(chan net.Conn),
	}
	err := s.bind(set.bind)
	// A port that is free for TCP may be taken for UDP.
	for try := 0; err != nil && set.bind.Port() == 0 && try < 10; try++ {
		err = s.bind(set.bind)
	}
	if err != nil {
		return nil, fmt.Errorf("-gossip-bind %q: %w; use an address of this host and a port that is free for TCP and UDP, or -local (Config.Local) for a node with no peers", set.Bind, err)
	}
	s.advertise = netip.AddrPortFrom(set.advertise.Addr(), cmp.Or(set.advertise.Port(), s.bound.Port()))
	// Linux trims the size to its limit; other systems refuse it.
	for size := socketBuffer; size >= 64<<10; size /= 2 {
		if errors.Join(s.udp.SetReadBuffer(size), s.udp.SetWriteBuffer(size)) == nil {
			break
		}
	}
	s.raw, _ = s.udp.SyscallConn() // it fails only for a nil socket
	s.writers.New = func() any { return newWriter(s) }
	s.inbound.SetLimit(maxInbound)
	s.life, s.stop = context.WithCancel(context.Background())
	return s, nil
}

func (s *sockets) bind(addr netip.AddrPort) (err error) {
	if s.tcp, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr)); err != nil {
		return err
	}
	s.bound = netip.AddrPortFrom(addr.Addr(), s.tcp.Addr().(*net.TCPAddr).AddrPort().Port())
	if s.udp, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(s.bound)); err != nil {
		return errors.Join(err, s.tcp.Close())
	}
	return nil
}

func (s *sockets) serve(r *roster) {
	s.roster = r
	s.serving.Go(func() { s.untilClosed(s.receive) })
	s.serving.Go(func() { s.untilClosed(s.accept) })
}

// untilClosed starts a socket's reader again after any error but that it is closed.
func (s *sockets) untilClosed(read func() error) {
	for err := read(); !errors.Is(err, net.ErrClosed); err = read() {
		s.log.warn("cannot read from the gossip port", "error", err)
		time.Sleep(errorPause)
	}
}

// deliver takes one datagram. The caller holds the inbox.
func (s *sockets) deliver(packet []byte, from netip.AddrPort) {
	plain, err := s.envelope.open(s.inbox.scratch[:], packet)
	switch {
	case err != nil:
		s.log.reject(err, from)
	case plain[0] == typeUser:
		s.roster.NotifyMsg(plain[1:])
	case plain[0] == typeBye && len(plain) == 9:
		s.roster.bye(binary.BigEndian.Uint64(plain[1:]))
	default:
		select {
		case s.packets <- &memberlist.Packet{Buf: bytes.Clone(packet), From: net.UDPAddrFromAddrPort(from), Timestamp: time.Now()}:
		default:
			s.count.receiveDrops.Add(1)
		}
	}
}

func (s *sockets) blocked(addr string) bool { return s.reachable != nil && !s.reachable(addr) }

// send takes the address in both forms, so that it neither parses nor formats one.
func (s *sockets) send(to netip.AddrPort, addr string, kind byte, body []byte) error {
	if s.blocked(addr) {
		return nil
	}
	w := s.writers.Get().(*writer)
	defer s.writers.Put(w)
	return w.write(s.envelope.seal(w.buf[:], kind, body), to)
}

// WriteTo sends one of memberlist's own packets.
func (s *sockets) WriteTo(packet []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return time.Time{}, err
	}
	if s.life.Err() != nil {
		return time.Time{}, errClosed // which ends a probe at once
	}
	if !s.blocked(addr) {
		w := s.writers.Get().(*writer)
		defer s.writers.Put(w)
		// memberlist abandons a probe on most errors, and would then never
		// suspect a peer that has no route. Silence counts against the peer.
		if err := w.write(packet, to); err != nil {
			s.log.debug("cannot send a membership packet", "to", addr, "error", err)
		}
	}
	return time.Now(), nil
}

// FinalAdvertiseAddr implements memberlist.Transport.
func (s *sockets) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return s.advertise.Addr().AsSlice(), int(s.advertise.Port()), nil
}

// PacketCh implements memberlist.Transport.
func (s *sockets) PacketCh() <-chan *memberlist.Packet { return s.packets }

// StreamCh implements memberlist.Transport.
func (s *sockets) StreamCh() <-chan net.Conn { return s.streams }

// Shutdown implements memberlist.Transport. It ends every dial, stream and reader.
func (s *sockets) Shutdown() error {
	s.stop()
	err := errors.Join(s.udp.Close(), s.tcp.Close())
	s.serving.Wait()
	return errors.Join(err, s.inbound.Wait())
}
