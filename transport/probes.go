package transport

import (
	"net"
	"slices"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/vmihailenco/msgpack/v5"
)

// memberlist's Shutdown does not end a probe that awaits its ack, so a
// goroutine would outlive Close by up to eight seconds. The sockets therefore
// note the pings they send, and answer them when they close.

const maxProbes = 128

// probe is the part that memberlist's ping and ack have in common.
type probe struct{ SeqNo uint32 }

// noteProbe fails once the sockets are closed, which ends a probe that starts too late to be released.
func (s *sockets) noteProbe(packet []byte) error {
	seq, isPing := s.pingNumber(packet)
	s.mu.Lock()
	defer s.mu.Unlock()
	// A ping on another member's behalf waits for its ack even if it could not be sent.
	if isPing {
		s.probes = append(s.probes[max(0, len(s.probes)+1-maxProbes):], seq)
	}
	if s.life.Err() != nil {
		return ErrClosed
	}
	return nil
}

// pingNumber reads only packets that the local memberlist wrote, so it trusts their form.
func (s *sockets) pingNumber(packet []byte) (uint32, bool) {
	msg, err := s.envelope.open(nil, packet)
	if err != nil {
		return 0, false
	}
	if msg[0] == typeChecksum {
		msg = msg[5:]
	}
	if msg[0] == typeCompound { // a count, a length for each part, then the parts, a ping first
		msg = msg[2+2*int(msg[1]):]
	}
	var ping probe
	if msg[0] != typePing || msgpack.Unmarshal(msg[1:], &ping) != nil {
		return 0, false
	}
	return ping.SeqNo, true
}

// releaseProbes runs after close and before memberlist's Shutdown.
func (s *sockets) releaseProbes() {
	// memberlist takes a packet only when done with the last, which may have asked for a
	// ping. No probe has the number 0.
	s.ack(0)
	s.mu.Lock()
	probes := slices.Clone(s.probes)
	s.mu.Unlock()
	for _, seq := range probes {
		s.ack(seq)
	}
}

func (s *sockets) ack(seq uint32) {
	if ack, err := msgpack.Marshal(probe{seq}); err == nil {
		s.packets <- &memberlist.Packet{
			Buf:       s.envelope.seal(nil, typeAck, ack),
			From:      net.UDPAddrFromAddrPort(s.bound),
			Timestamp: time.Now(),
		}
	}
}
