package transport

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"time"
)

const (
	maxInbound = 256
	// dialTimeout allows for one lost SYN, and ends before the next join round.
	dialTimeout   = 2500 * time.Millisecond
	streamTimeout = 10 * time.Second
)

var errBlocked = errors.New("blocked by fault injection")

// stream is a connection that is closed after streamTimeout, or with the sockets.
// memberlist sets no deadline on a user message, and forgets a stream whose label
// it could not write.
type stream struct {
	net.Conn
	reader *bufio.Reader
	life   context.Context
	end    context.CancelFunc
	// awaitsAnswer is set until the first read of a stream that this member dialled.
	awaitsAnswer bool
}

func (s *sockets) newStream(conn net.Conn) *stream {
	c := &stream{Conn: conn, reader: bufio.NewReaderSize(conn, 512)}
	c.life, c.end = context.WithTimeout(s.life, streamTimeout)
	context.AfterFunc(c.life, func() { _ = conn.Close() })
	return c
}

func (c *stream) Read(p []byte) (int, error) {
	n, err := c.reader.Read(p)
	// No answer of memberlist's starts with a label; admit's refusal does.
	if c.awaitsAnswer && n > 0 && p[0] == typeLabel {
		return 0, errCluster
	}
	c.awaitsAnswer = false
	return n, err
}

func (c *stream) Close() error {
	defer c.end()
	return c.Conn.Close()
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
	c := s.newStream(conn)
	c.awaitsAnswer = true
	return c, nil
}

// accept serves inbound streams until there is an error.
func (s *sockets) accept() error {
	for {
		conn, err := s.tcp.Accept()
		if err != nil {
			return err
		}
		started := s.inbound.TryGo(func() error {
			c := s.newStream(conn)
			defer c.Close()
			if s.admit(c) {
				s.streams <- c // memberlist reads until after the sockets close
				<-c.life.Done()
			}
			return nil
		})
		if !started {
			s.count.receiveDrops.Add(1)
			_ = conn.Close()
		}
	}
}

// admit looks at the start of a stream, and consumes none of one that it admits.
func (s *sockets) admit(c *stream) bool {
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
