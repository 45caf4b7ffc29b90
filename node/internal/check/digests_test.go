package check

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestDigestsAreRightWhileEntriesAreFoughtOver(t *testing.T) {
	d := newDigests()
	var wg sync.WaitGroup
	for worker := range uint64(4) {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(worker, 0))
			for now := range int64(20_000) {
				key := fmt.Sprint(r.IntN(2 * len(d.entries)))
				var digest policy.TokenDigest
				if d.sum(&digest, key, now); digest != policy.DigestToken(key) {
					t.Errorf("wrong digest for %s", key)
					return
				}
			}
		})
	}
	wg.Wait()
}

func BenchmarkDigest(b *testing.B) {
	const key = "client-12345"
	b.Run("computed", func(b *testing.B) {
		for b.Loop() {
			policy.DigestToken(key)
		}
	})
	b.Run("remembered", func(b *testing.B) {
		d := newDigests()
		for now := int64(0); b.Loop(); now++ {
			d.sum(new(policy.TokenDigest), key, now)
		}
	})
}
