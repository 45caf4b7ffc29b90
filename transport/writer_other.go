//go:build !unix

package transport

import (
	"net"
	"net/netip"
)

// writer sends one datagram at a time.
type writer struct {
	buf  [maxDatagram]byte
	conn *net.UDPConn
}

func newWriter(conn *net.UDPConn) *writer { return &writer{conn: conn} }

func (w *writer) write(packet []byte, to netip.AddrPort) error {
	_, err := w.conn.WriteToUDPAddrPort(packet, to)
	return err
}
