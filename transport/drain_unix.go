//go:build unix

package transport

import (
	"errors"
	"net/netip"
	"syscall"
)

// receive delivers datagrams until there is an error.
func (s *sockets) receive(r *roster) error {
	raw, err := s.udp.SyscallConn()
	if err != nil {
		return err
	}
	var failed error
	read := func(fd uintptr) (done bool) {
		s.inbox.Lock()
		defer s.inbox.Unlock()
		failed = s.receiveFrom(fd, r)
		return !errors.Is(failed, syscall.EAGAIN)
	}
	for err == nil && (failed == nil || errors.Is(failed, syscall.EINTR)) {
		err = raw.Read(read)
	}
	if err != nil {
		return err
	}
	return failed
}

// receiveNow delivers a datagram if one is there. The caller holds the inbox.
func (s *sockets) receiveNow(r *roster) (delivered bool) {
	raw, err := s.udp.SyscallConn()
	// Read would queue behind the parked reader.
	return err == nil && raw.Control(func(fd uintptr) { err = s.receiveFrom(fd, r) }) == nil && err == nil
}

func (s *sockets) receiveFrom(fd uintptr, r *roster) error {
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
	s.deliver(r, s.inbox.scratch[:], s.inbox.buf[:n], from)
	return nil
}
