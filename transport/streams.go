package transport

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	maxInbound = 256
	// dialTimeout allows for one lost SYN, and ends before the next join round.
	dialTimeout   = 2500 * time.Millisecond
	headerTimeout = 5 * time.Second
	streamTimeout = 10 * time.Second
)

var errBlocked = errors.New("blocked by fault injection")

// stream is a connection that the sockets close when they do.
type stream struct {
	net.Conn
	owner   *sockets
	reader  *bufio.Reader
	inbound bool
	started bool
}

func (c *stream) Read(p []byte) (int, error) {
	if !c.inbound && !c.started {
		c.started = true
		// No answer of memberlist's starts with a label; admit's refusal does.
		if first, err := c.reader.Peek(1); err != nil {
			return 0, err
		} else if first[0] == typeLabel {
			return 0, errCluster
		}
	}
	return c.reader.Read(p)
}

func (c *stream) Close() error {
	s := c.owner
	s.mu.Lock()
	if _, ok := s.open[c]; ok && c.inbound {
		s.inbound--
	}
	delete(s.open, c)
	s.mu.Unlock()
	return c.Conn.Close()
}

// track returns nil, having closed conn, if the sockets are closed or full.
func (s *sockets) track(conn net.Conn, inbound bool) *stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil || inbound && s.inbound == maxInbound {
		_ = conn.Close()
		return nil
	}
	c := &stream{Conn: conn, owner: s, reader: bufio.NewReaderSize(conn, 512), inbound: inbound}
	s.open[c] = struct{}{}
	if inbound {
		s.inbound++
	}
	return c
}

// DialTimeout implements memberlist.Transport.
func (s *sockets) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	if s.blocked(addr) {
		return nil, errBlocked
	}
	dialer := net.Dialer{Timeout: min(timeout, dialTimeout)}
	conn, err := dialer.DialContext(s.life, "tcp", addr)
	if err != nil {
		return nil, err
	}
	// memberlist sets no deadline on a user message, so a peer that stopped reading would hold a worker for ever.
	_ = conn.SetDeadline(time.Now().Add(streamTimeout))
	if c := s.track(conn, false); c != nil {
		return c, nil
	}
	return nil, ErrClosed
}

// Write closes the stream on failure, because memberlist forgets one whose label it could not write.
func (c *stream) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		_ = c.Close()
	}
	return n, err
}

// DialAddressTimeout implements memberlist.NodeAwareTransport.
func (s *sockets) DialAddressTimeout(addr memberlist.Address, timeout time.Duration) (net.Conn, error) {
	return s.DialTimeout(addr.Addr, timeout)
}

func (s *sockets) accept() {
	for {
		conn, err := s.tcp.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.log.warn("cannot accept on the gossip port", "error", err)
			time.Sleep(errorPause)
			continue
		}
		c := s.track(conn, true)
		if c == nil {
			s.count.receiveDrops.Add(1)
			continue
		}
		s.wg.Go(func() {
			if s.admit(c) {
				s.streams <- c // memberlist reads until after close
			} else {
				_ = c.Close()
			}
		})
	}
}

// admit looks at the start of a stream, and consumes none of one that it admits.
func (s *sockets) admit(c *stream) bool {
	_ = c.SetDeadline(time.Now().Add(headerTimeout))
	from := c.RemoteAddr().(*net.TCPAddr).AddrPort()
	head, err := c.reader.Peek(2)
	if err != nil {
		return false // a health check that only connects is no fault
	}
	if head[0] != typeLabel {
		s.log.reject(errForeign, from)
		return false
	}
	// After the label come a type and, if encrypted, a length and the cipher's version.
	label := 2 + int(head[1])
	if head, err = c.reader.Peek(label + 6); err != nil {
		return false
	}
	if !bytes.Equal(head[:label], s.envelope.header) {
		s.log.reject(errCluster, from)
		// memberlist would only hang up, and leave the caller to guess why.
		// Closing with unread data could reset the answer away.
		_, _ = c.Write([]byte{typeLabel})
		_, _ = io.CopyN(io.Discard, c.reader, 1<<20)
		return false
	}
	if head[label] == typeEncrypted && head[label+5] != cipherVersion {
		s.log.reject(errForeign, from)
		return false
	}
	return true
}
