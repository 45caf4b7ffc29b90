package retry

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxHosts caps the hosts remembered; the least recently called is forgotten.
const maxHosts = 4096

// budget has the retries in hand for each host.
type budget struct {
	burst float64 // what a host starts with, and never exceeds

	mu     sync.Mutex
	inHand *simplelru.LRU[string, float64]
}

func newBudget(burst int) *budget {
	inHand, _ := simplelru.NewLRU[string, float64](maxHosts, nil) // it fails only for a size below 1
	return &budget{burst: float64(burst), inHand: inHand}
}

// add earns retries, or spends them if negative. It reports false, and changes
// nothing, if the host has too few.
func (b *budget) add(host string, retries float64) bool {
	const rounding = 1e-9 // ten times 0.1 falls just short of 1
	b.mu.Lock()
	defer b.mu.Unlock()
	left, known := b.inHand.Get(host)
	if !known {
		left = b.burst
	}
	if left+retries < -rounding {
		return false
	}
	b.inHand.Add(host, min(left+retries, b.burst))
	return true
}
