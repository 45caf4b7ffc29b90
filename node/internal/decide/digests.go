package decide

import (
	"encoding/binary"
	"hash/maphash"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// digests remembers the SHA-256 of busy keys, which is a third of their check. It holds
// no text: a key is known by a 64-bit hash with a secret seed. One check in 2^54 that
// should miss takes another key's digest, and so is charged to that key.
type digests struct {
	seed maphash.Seed
	// An entry is the two words of a digest, and then each of them XORed with the hash.
	// So an entry that two writers have mixed up matches no key, and needs no lock.
	entries [1024][4]atomic.Uint64
}

func newDigests() *digests { return &digests{seed: maphash.MakeSeed()} }

// name makes s the subject of some text. One miss in about eight is kept, by the noise
// in now, so that keys which come once cost few writes.
func (d *digests) name(s *Subject, kind Kind, text string, now int64) {
	hash := maphash.String(d.seed, text)
	entry := &d.entries[hash%uint64(len(d.entries))]
	first, second := entry[0].Load(), entry[1].Load()
	if first^entry[2].Load() != hash || second^entry[3].Load() != hash {
		sum := policy.DigestToken(text)
		first, second = binary.LittleEndian.Uint64(sum[:8]), binary.LittleEndian.Uint64(sum[8:])
		if (uint64(now)^hash)*0x9e3779b97f4a7c15>>61 == 0 {
			for i, word := range [...]uint64{first, second, first ^ hash, second ^ hash} {
				entry[i].Store(word)
			}
		}
	}
	binary.LittleEndian.PutUint64(s.Digest[:8], first)
	binary.LittleEndian.PutUint64(s.Digest[8:], second)
	s.Kind = kind
}
