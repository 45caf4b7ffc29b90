package check

import (
	"encoding/binary"
	"hash/maphash"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// odd is 2^64 over the golden ratio. Multiplying by it carries every bit to the top.
const odd = 0x9e3779b97f4a7c15

// digests remembers the SHA-256 of busy keys and tokens, which is a third of their check.
// It holds no text: that is known by a 64-bit hash with a secret seed. One check in 2^54
// that should miss takes another's digest, and so is charged to that client.
type digests struct {
	seed    maphash.Seed
	entries [1024]digestEntry
}

type digestEntry struct {
	words [4]atomic.Uint64
	// seal is the XOR of the words and the text's hash. An entry that two writers have mixed
	// up matches no text, so none needs a lock.
	seal atomic.Uint64
}

func newDigests() *digests { return &digests{seed: maphash.MakeSeed()} }

// sum sets digest to the SHA-256 of some text.
func (d *digests) sum(digest *policy.TokenDigest, text string, now int64) {
	le := binary.LittleEndian
	hash := maphash.String(d.seed, text)
	entry := &d.entries[hash%uint64(len(d.entries))]
	w0, w1, w2, w3 := entry.words[0].Load(), entry.words[1].Load(), entry.words[2].Load(), entry.words[3].Load()
	if w0^w1^w2^w3^hash == entry.seal.Load() {
		le.PutUint64(digest[0:], w0)
		le.PutUint64(digest[8:], w1)
		le.PutUint64(digest[16:], w2)
		le.PutUint64(digest[24:], w3)
		return
	}

	*digest = policy.DigestToken(text)
	// One miss in 32 is kept, by the noise in now, so that texts which come once cost few writes.
	if (uint64(now)^hash)*odd>>59 != 0 {
		return
	}
	seal := hash
	for i := range entry.words {
		word := le.Uint64(digest[8*i:])
		entry.words[i].Store(word)
		seal ^= word
	}
	entry.seal.Store(seal)
}
