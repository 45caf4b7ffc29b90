package transport

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// rejections has the seeds that run, and turn this member away for its key or cluster name.
// A seed that is merely down is not among them.
type rejections struct {
	// life ends the rejection by a seed that is no longer tried, as when DNS drops it.
	life time.Duration

	mu     sync.Mutex
	lastAt map[netip.AddrPort]time.Time
}

// note takes the outcome of an attempt on each of a seed's ports.
func (r *rejections) note(seed netip.AddrPort, outcomes []error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(outcomes, nil) || !slices.ContainsFunc(outcomes, isRejection) {
		delete(r.lastAt, seed)
		return
	}
	if r.lastAt == nil {
		r.lastAt = make(map[netip.AddrPort]time.Time)
	}
	r.lastAt[seed] = time.Now()
}

func isRejection(err error) bool {
	cause := mismatch(err.Error())
	return cause != nil && !errors.Is(cause, errUnrelated)
}

func (r *rejections) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.lastAt, func(_ netip.AddrPort, at time.Time) bool { return time.Since(at) > r.life })
	return len(r.lastAt)
}
