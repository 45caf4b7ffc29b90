//go:build !unix

package transport

import (
	"net"
	"net/netip"
)

func readNow(*net.UDPConn, []byte) (n int, from netip.AddrPort, ok bool) { return 0, from, false }
