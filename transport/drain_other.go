//go:build !unix

package transport

// receive delivers datagrams until there is an error. It is the inbox's only user.
func (s *sockets) receive(r *roster) error {
	for {
		n, from, err := s.udp.ReadFromUDPAddrPort(s.inbox.buf[:])
		if err != nil {
			return err
		}
		s.deliver(r, s.inbox.scratch[:], s.inbox.buf[:n], from)
	}
}

func (*sockets) receiveNow(*roster) (delivered bool) { return false }
