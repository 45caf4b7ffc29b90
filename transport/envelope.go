package transport

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"sync/atomic"
)

// Message types and sizes of memberlist's wire format.
const (
	typeUser      = 8
	typeEncrypted = 10
	typeLabel     = 244
	// typeBye is this package's own, and never reaches memberlist. Its body is the leaver's ID.
	typeBye = 200

	cipherVersion = 1
	nonceSize     = 12
	tagSize       = 16
)

const (
	// maxDatagram is IPv6's least MTU, less the headers of IPv6 and UDP.
	maxDatagram = 1280 - 40 - 8
	// maxEnvelope is the most that seal adds to a body.
	maxEnvelope = 2 + maxClusterName + 1 + nonceSize + 1 + tagSize
	// unbudgeted is what memberlist may add to a packet that it has filled: a checksum
	// with its type, and the length of the first message.
	unbudgeted = 5 + 2
)

var (
	errCluster = errors.New("the cluster names differ: give every node the same -cluster-name")
	errKey     = errors.New("the gossip keys differ: each node's -gossip-key-file must hold the first key of every other node")
	errNoKey   = errors.New("only one side has a gossip key: give every node the same -gossip-key-file")
	errForeign = errors.New("not gossip traffic: check what else is aimed at the -gossip-bind port")
)

// envelope reads and writes memberlist's packet format: the cluster's label,
// then a type byte and a body, both encrypted if there is a key. memberlist's
// own code for this builds a cipher and several copies for each packet, and
// passes it through two more goroutines and a last-in-first-out queue.
type envelope struct {
	header []byte
	keys   *keyring // nil without encryption

	// Nonces count up from a random point. Wholly random ones would pass
	// AES-GCM's limit of 2^32 messages a key within days at full load.
	noncePrefix [4]byte
	nonceCount  atomic.Uint64
}

func newEnvelope(cluster string, keys *keyring) *envelope {
	e := &envelope{header: append([]byte{typeLabel, byte(len(cluster))}, cluster...), keys: keys}
	var start [nonceSize]byte
	rand.Read(start[:])
	e.noncePrefix = [4]byte(start[:4])
	e.nonceCount.Store(binary.BigEndian.Uint64(start[4:]))
	return e
}

func (e *envelope) label() []byte { return e.header[2:] }

// seal builds a packet in buf's storage.
func (e *envelope) seal(buf []byte, kind byte, body []byte) []byte {
	buf = append(buf[:0], e.header...)
	if e.keys == nil {
		return append(append(buf, kind), body...)
	}
	buf = append(append(buf, cipherVersion), e.noncePrefix[:]...)
	buf = binary.BigEndian.AppendUint64(buf, e.nonceCount.Add(1))
	n := len(buf)
	buf = append(append(buf, kind), body...)
	return (*e.keys.ciphers.Load())[0].Seal(buf[:n], buf[n-nonceSize:n], buf[n:], e.label())
}

// open returns the type byte and body, in packet's or scratch's storage.
func (e *envelope) open(scratch, packet []byte) ([]byte, error) {
	rest, ok := bytes.CutPrefix(packet, e.header)
	switch {
	case !ok && len(packet) > 0 && packet[0] == typeLabel:
		return nil, errCluster
	case !ok || len(rest) == 0:
		return nil, errForeign
	case e.keys == nil:
		return rest, nil
	case rest[0] != cipherVersion || len(rest) <= 1+nonceSize:
		// The version is not authenticated, and memberlist can panic on version 0.
		return nil, errNoKey
	}
	for _, c := range *e.keys.ciphers.Load() {
		plain, err := c.Open(scratch[:0], rest[1:1+nonceSize], rest[1+nonceSize:], e.label())
		if err == nil && len(plain) > 0 {
			return plain, nil
		}
	}
	return nil, errKey
}
