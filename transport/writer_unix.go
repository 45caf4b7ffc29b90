//go:build unix

package transport

import (
	"net"
	"net/netip"
	"syscall"
)

// writer sends one datagram at a time without waiting. net.UDPConn would
// queue concurrent senders behind a lock and park them on a full buffer, which
// a peer that no longer answers ARP is enough to cause.
type writer struct {
	buf [maxDatagram]byte

	raw    syscall.RawConn
	rawErr error
	ipv4   bool

	// These carry the arguments and result of sendto, so that a write allocates no closure.
	sendto func(fd uintptr)
	packet []byte
	to     syscall.Sockaddr
	to4    syscall.SockaddrInet4
	to6    syscall.SockaddrInet6
	err    error
}

func newWriter(conn *net.UDPConn) *writer {
	w := &writer{ipv4: conn.LocalAddr().(*net.UDPAddr).IP.To4() != nil}
	w.raw, w.rawErr = conn.SyscallConn()
	w.sendto = func(fd uintptr) { w.err = syscall.Sendto(int(fd), w.packet, 0, w.to) }
	return w
}

func (w *writer) write(packet []byte, to netip.AddrPort) error {
	switch ip := to.Addr().Unmap(); {
	case w.rawErr != nil:
		return w.rawErr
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
