//go:build unix

package transport

import (
	"net"
	"net/netip"
	"syscall"
)

// readNow reads a datagram if one is there. net.UDPConn would queue it behind the
// parked reader.
func readNow(conn *net.UDPConn, buf []byte) (n int, from netip.AddrPort, ok bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, from, false
	}
	var addr syscall.Sockaddr
	if raw.Control(func(fd uintptr) { n, addr, err = syscall.Recvfrom(int(fd), buf, 0) }) != nil || err != nil {
		return 0, from, false
	}
	switch addr := addr.(type) {
	case *syscall.SockaddrInet4:
		from = netip.AddrPortFrom(netip.AddrFrom4(addr.Addr), uint16(addr.Port))
	case *syscall.SockaddrInet6:
		from = netip.AddrPortFrom(netip.AddrFrom16(addr.Addr), uint16(addr.Port))
	}
	return n, from, true
}
