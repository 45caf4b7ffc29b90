//go:build !unix

package transport

import (
	"net"
	"net/netip"
)

// receive delivers datagrams until there is an error. It is the inbox's only user.
func (s *sockets) receive() error {
	for {
		n, from, err := s.udp.ReadFromUDPAddrPort(s.inbox.buf[:])
		if err != nil {
			return err
		}
		s.deliver(s.inbox.buf[:n], from)
	}
}

func (*sockets) receiveNow() (delivered bool) { return false }

// writer sends one datagram at a time.
type writer struct {
	buf  [maxDatagram]byte
	conn *net.UDPConn
}

func newWriter(s *sockets) *writer { return &writer{conn: s.udp} }

func (w *writer) write(packet []byte, to netip.AddrPort) error {
	_, err := w.conn.WriteToUDPAddrPort(packet, to)
	return err
}
