package decide

import (
	"encoding/binary"
	"hash/maphash"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// digests remembers the SHA-256 of busy keys, which is a third of their check. It
// holds no text: a key is known by 128 bits of a hash with a secret seed.
type digests struct {
	seeds [2]maphash.Seed
	// An entry is the two words of a digest, and then each of them XORed with a word of
	// the hash. So an entry that two writers have mixed up matches no key, and needs
	// no lock.
	entries [1024][4]atomic.Uint64
}

func newDigests() *digests {
	return &digests{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
}

// of returns the first 128 bits of a key's SHA-256. One miss in about eight is kept,
// by the noise in now, so that keys which come once cost few writes.
func (d *digests) of(key string, now int64) (first, second uint64) {
	a, b := maphash.String(d.seeds[0], key), maphash.String(d.seeds[1], key)
	entry := &d.entries[a%uint64(len(d.entries))]
	first, second = entry[0].Load(), entry[1].Load()
	if first^entry[2].Load() == a && second^entry[3].Load() == b {
		return first, second
	}
	sum := policy.DigestToken(key)
	first, second = binary.LittleEndian.Uint64(sum[:8]), binary.LittleEndian.Uint64(sum[8:])
	if (uint64(now)^b)*0x9e3779b97f4a7c15>>61 == 0 {
		for i, word := range [...]uint64{first, second, first ^ a, second ^ b} {
			entry[i].Store(word)
		}
	}
	return first, second
}
