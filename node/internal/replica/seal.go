package replica

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// A receipt is a stub in the clear, and then its contents under AES-GCM. The stub is the
// nonce, so it cannot be altered either.
//
// The key is a document, which every member has and saves. A replica makes one only if it
// finds none. Several may do so at once, so each has a name of its own, and all stay valid.

const sealPrefix = "seal/"

// A stub is the receipt's Serial, and the ID of its seal.
const stubLen = 3*8 + len(sealID{})

type sealID [4]byte

type seal struct {
	id sealID
	cipher.AEAD
}

// seals keeps the seals that have been used last.
type seals struct{ own, foreign atomic.Pointer[seal] }

// newSeal takes a document's value, which is an ID and then a key. It returns nil for any other.
func newSeal(value []byte) *seal {
	const keyLen = 16
	if len(value) != len(sealID{})+keyLen {
		return nil
	}
	block, _ := aes.NewCipher(value[len(sealID{}):])      // the key has a valid length
	aead, _ := cipher.NewGCMWithNonceSize(block, stubLen) // and so has the nonce
	return &seal{id: sealID(value), AEAD: aead}
}

// findSeal returns the first seal whose ID, in hex, has a prefix, or nil.
func (r *Replica) findSeal(prefix string) *seal {
	for _, doc := range r.Engine.Documents() {
		if strings.HasPrefix(doc.Name, sealPrefix+prefix) {
			return newSeal(doc.Value)
		}
	}
	return nil
}

// ownSeal returns the seal for this replica's receipts.
func (r *Replica) ownSeal(now int64) *seal {
	s := r.seals.own.Load()
	if s != nil {
		return s
	}
	if s = r.findSeal(""); s == nil {
		s = newSeal(r.cfg.Secret[:])
		if err := r.Engine.Put(now, sealPrefix+hex.EncodeToString(s.id[:]), r.cfg.Secret[:], 0); err != nil {
			r.Mistakes.Report(mistakes.Uncounted, "seal", "receipts will not outlive this node: "+err.Error())
		}
		r.cfg.Unsaved()
	}
	r.seals.own.CompareAndSwap(nil, s)
	return r.seals.own.Load()
}

// sealOf returns the seal that a stub names, or nil.
func (r *Replica) sealOf(stub []byte) *seal {
	id := sealID(stub[stubLen-len(sealID{}):])
	for _, s := range [...]*seal{r.seals.own.Load(), r.seals.foreign.Load()} {
		if s != nil && s.id == id {
			return s
		}
	}
	s := r.findSeal(hex.EncodeToString(id[:]))
	if s != nil {
		r.seals.foreign.Store(s)
	}
	return s
}

// appendStub begins a receipt.
func (s *seal) appendStub(dst []byte, serial store.Serial) []byte {
	dst = binary.BigEndian.AppendUint64(dst, serial.Giver)
	dst = binary.BigEndian.AppendUint64(dst, uint64(serial.Given))
	dst = binary.BigEndian.AppendUint64(dst, serial.Number)
	return append(dst, s.id[:]...)
}

// close seals, in place, the contents that follow a stub.
func (s *seal) close(receipt []byte) []byte {
	return s.Seal(receipt[:stubLen], receipt[:stubLen], receipt[stubLen:], nil)
}

// readSerial reads a stub, which has yet to be verified.
func readSerial(receipt []byte) (store.Serial, error) {
	if len(receipt) < stubLen {
		return store.Serial{}, ErrBadReceipt
	}
	be := binary.BigEndian
	return store.Serial{Giver: be.Uint64(receipt), Given: int64(be.Uint64(receipt[8:])), Number: be.Uint64(receipt[16:])}, nil
}

// unseal returns the contents of a receipt that has a stub.
func (r *Replica) unseal(receipt []byte) (contents []byte, ok bool) {
	s := r.sealOf(receipt[:stubLen])
	if s == nil {
		return nil, false
	}
	contents, err := s.Open(nil, receipt[:stubLen], receipt[stubLen:], nil)
	return contents, err == nil
}
