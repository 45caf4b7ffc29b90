//go:build unix

package transport

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
)

// receive delivers datagrams until there is an error.
func (s *sockets) receive() error {
	var failed error
	read := func(fd uintptr) (done bool) {
		s.inbox.Lock()
		defer s.inbox.Unlock()
		failed = s.receiveFrom(fd)
		return !errors.Is(failed, syscall.EAGAIN)
	}
	for failed == nil || errors.Is(failed, syscall.EINTR) {
		if err := s.raw.Read(read); err != nil {
			return err
		}
	}
	return failed
}

// receiveNow delivers a datagram if one is there. The caller holds the inbox.
func (s *sockets) receiveNow() (delivered bool) {
	// Read would queue behind the parked reader. Control fails only once the socket is closed.
	_ = s.raw.Control(func(fd uintptr) { delivered = s.receiveFrom(fd) == nil })
	return delivered
}

func (s *sockets) receiveFrom(fd uintptr) error {
	n, addr, err := syscall.Recvfrom(int(fd), s.inbox.buf[:], 0)
	if err != nil {
		return err
	}
	var from netip.AddrPort
	switch addr := addr.(type) {
	case *syscall.SockaddrInet4:
		from = netip.AddrPortFrom(netip.AddrFrom4(addr.Addr), uint16(addr.Port))
	case *syscall.SockaddrInet6:
		from = netip.AddrPortFrom(netip.AddrFrom16(addr.Addr), uint16(addr.Port))
	}
	s.deliver(s.inbox.buf[:n], from)
	return nil
}

// writer sends one datagram at a time without waiting. net.UDPConn would
// queue concurrent senders behind a lock and park them on a full buffer, which
// a peer that no longer answers ARP is enough to cause.
type writer struct {
	buf [maxDatagram]byte

	raw  syscall.RawConn
	ipv4 bool

	// These carry the arguments and result of sendto, so that a write allocates no closure.
	sendto func(fd uintptr)
	packet []byte
	to     syscall.Sockaddr
	to4    syscall.SockaddrInet4
	to6    syscall.SockaddrInet6
	err    error
}

func newWriter(s *sockets) *writer {
	w := &writer{raw: s.raw, ipv4: s.udp.LocalAddr().(*net.UDPAddr).IP.To4() != nil}
	w.sendto = func(fd uintptr) { w.err = syscall.Sendto(int(fd), w.packet, 0, w.to) }
	return w
}

func (w *writer) write(packet []byte, to netip.AddrPort) error {
	switch ip := to.Addr().Unmap(); {
	case !w.ipv4:
		w.to6.Addr, w.to6.Port, w.to = ip.As16(), int(to.Port()), &w.to6
	case ip.Is4():
		w.to4.Addr, w.to4.Port, w.to = ip.As4(), int(to.Port()), &w.to4
	default:
		return syscall.EAFNOSUPPORT
	}
	w.packet = packet
	if err := w.raw.Control(w.sendto); err != nil {
		return err
	}
	return w.err
}
