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
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	socketBuffer = 4 << 20
	packetQueue  = 1024
	// errorPause keeps a socket error that persists from spinning a core.
	errorPause = 10 * time.Millisecond
)

// sockets is the memberlist.Transport. It delivers user packets itself, from
// the goroutine that reads them, and passes the rest to memberlist.
type sockets struct {
	bound, advertise netip.AddrPort
	envelope         *envelope
	reachable        func(string) bool
	log              *logger
	count            *counters

	udp     *net.UDPConn
	tcp     *net.TCPListener
	inbox   inbox
	writers sync.Pool // of *writer
	backlog chan *memberlist.Packet
	packets chan *memberlist.Packet
	streams chan net.Conn

	life context.Context
	stop context.CancelFunc
	wg   sync.WaitGroup

	mu      sync.Mutex // orders additions to the fields below against close
	open    map[*stream]struct{}
	inbound int
	probes  []uint32
}

func listen(set settings, env *envelope, log *logger, count *counters) (*sockets, error) {
	s := &sockets{
		envelope: env, reachable: set.Reachable, log: log, count: count,
		backlog: make(chan *memberlist.Packet, packetQueue),
		packets: make(chan *memberlist.Packet),
		streams: make(chan net.Conn),
		open:    make(map[*stream]struct{}),
	}
	err := s.bind(set.bind)
	// A port that is free for TCP may be taken for UDP.
	for try := 0; err != nil && set.bind.Port() == 0 && try < 10; try++ {
		err = s.bind(set.bind)
	}
	if err != nil {
		return nil, fmt.Errorf("-gossip-bind %q: %w; use an address of this host and a port that is free for TCP and UDP", set.Bind, err)
	}
	s.advertise = netip.AddrPortFrom(set.advertise.Addr(), cmp.Or(set.advertise.Port(), s.bound.Port()))
	// Linux trims the size to its limit; other systems refuse it.
	for size := socketBuffer; size >= 64<<10; size /= 2 {
		if errors.Join(s.udp.SetReadBuffer(size), s.udp.SetWriteBuffer(size)) == nil {
			break
		}
	}
	s.writers.New = func() any { return newWriter(s.udp) }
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
	s.wg.Go(func() { s.read(r) })
	s.wg.Go(s.forward)
	s.wg.Go(s.accept)
}

func (s *sockets) read(r *roster) {
	for {
		err := s.receive(r)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.log.warn("cannot read from the gossip port", "error", err)
			time.Sleep(errorPause)
		}
	}
}

func (s *sockets) deliver(r *roster, scratch, packet []byte, from netip.AddrPort) {
	plain, err := s.envelope.open(scratch, packet)
	switch {
	case err != nil:
		s.log.reject(err, from)
	case plain[0] == typeUser:
		s.count.packetsReceived.Add(1)
		r.NotifyMsg(plain[1:])
	case plain[0] == typeBye && len(plain) == 9:
		r.bye(binary.BigEndian.Uint64(plain[1:]))
	default:
		select {
		case s.backlog <- &memberlist.Packet{Buf: bytes.Clone(packet), From: net.UDPAddrFromAddrPort(from), Timestamp: time.Now()}:
		default:
			s.count.receiveDrops.Add(1)
		}
	}
}

// forward keeps memberlist's pace from holding up the reader, while packets
// stays unbuffered for releaseProbes.
func (s *sockets) forward() {
	for {
		select {
		case p := <-s.backlog:
			s.packets <- p // memberlist reads until after close
		case <-s.life.Done():
			return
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
	if err := s.noteProbe(packet); err != nil {
		return time.Time{}, err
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

// WriteToAddress implements memberlist.NodeAwareTransport.
func (s *sockets) WriteToAddress(packet []byte, addr memberlist.Address) (time.Time, error) {
	return s.WriteTo(packet, addr.Addr)
}

// FinalAdvertiseAddr implements memberlist.Transport.
func (s *sockets) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return s.advertise.Addr().AsSlice(), int(s.advertise.Port()), nil
}

// PacketCh implements memberlist.Transport.
func (s *sockets) PacketCh() <-chan *memberlist.Packet { return s.packets }

// StreamCh implements memberlist.Transport.
func (s *sockets) StreamCh() <-chan net.Conn { return s.streams }

// Shutdown implements memberlist.Transport.
func (s *sockets) Shutdown() error {
	s.close()
	return nil
}

// close ends every dial, stream and reader. It may be repeated.
func (s *sockets) close() {
	s.mu.Lock()
	s.stop()
	for c := range s.open {
		_ = c.Conn.Close()
	}
	s.mu.Unlock()
	_ = s.udp.Close()
	_ = s.tcp.Close()
	s.wg.Wait()
}
