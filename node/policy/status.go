package policy

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

const minStatus, maxStatus = 100, 599

// StatusEffect is what a response's status does to the charge for its request.
type StatusEffect uint8

const (
	// StatusCounts leaves the charge as it is.
	StatusCounts StatusEffect = iota
	// StatusGivesBack undoes the charge.
	StatusGivesBack
	// StatusResets clears the key's whole count.
	StatusResets
)

// WatchesStatus reports whether any status has an effect other than [StatusCounts].
func (l *CompiledLimit) WatchesStatus() bool {
	return len(l.source.CountStatus)+len(l.source.ResetStatus) > 0
}

// OnStatus returns what a response's HTTP status does.
func (l *CompiledLimit) OnStatus(status int) StatusEffect {
	_, resets := slices.BinarySearch(l.source.ResetStatus, status)
	_, counts := slices.BinarySearch(l.source.CountStatus, status)
	switch {
	case resets:
		return StatusResets
	case counts || len(l.source.CountStatus) == 0:
		return StatusCounts
	}
	return StatusGivesBack
}

func (c *compiler) statuses(at place, s *Limit) {
	s.CountStatus = c.statusSet(at, "count_status", s, s.CountStatus)
	s.ResetStatus = c.statusSet(at, "reset_status", s, s.ResetStatus)
	for _, status := range s.ResetStatus {
		if slices.Contains(s.CountStatus, status) {
			c.fail(at.key("reset_status"), "status %d is in both count_status and reset_status; keep one", status)
		}
	}
}

func (c *compiler) statusSet(at place, key string, s *Limit, in []int) []int {
	out := slices.Compact(slices.Sorted(slices.Values(in)))
	if len(out) == 0 {
		return nil
	}
	c.needsRate(at, key, s)
	if out[0] < minStatus || out[len(out)-1] > maxStatus {
		c.fail(at.key(key), "%s takes HTTP statuses from %d to %d, such as [401, 403]", key, minStatus, maxStatus)
		return nil
	}
	return out
}

func (c *compiler) needsRate(at place, key string, s *Limit) {
	if s.Algorithm == bucket.Concurrency {
		c.fail(at.key(key), "%s needs a rate; a concurrency limit counts only requests in flight", key)
	}
}

// Ban shuts out a key that has used a limit up. The zero Ban is none.
type Ban struct {
	// For is the length of a first ban.
	For time.Duration
	// UpTo is the longest ban, and how long one is remembered. The default is For.
	UpTo time.Duration
}

// Length returns how long a ban lasts that begins a time after the key's last one
// ended. The last lasted 0 if there was none.
func (b Ban) Length(last, after time.Duration) time.Duration {
	longest := max(b.For, b.UpTo)
	if after > longest {
		return b.For
	}
	return min(max(b.For, 2*min(last, longest)), longest)
}

// Ban returns the limit's ban, with UpTo filled in, and whether it has one.
func (l *CompiledLimit) Ban() (Ban, bool) { return l.source.Ban, l.source.Ban.For > 0 }

const banForm = "{for: 1m, up_to: 24h}"

func (c *compiler) ban(at place, s *Limit) {
	b := &s.Ban
	if *b == (Ban{}) {
		return
	}
	c.needsRate(at, "ban", s)
	if b.UpTo == 0 {
		b.UpTo = b.For
	}
	switch at := at.key("ban"); {
	case b.For < bucket.MinWindow || max(b.For, b.UpTo) > bucket.MaxWindow:
		c.fail(at, "a ban lasts from 1ms to 366 days; expected a form such as %s", banForm)
	case b.UpTo < b.For:
		c.fail(at.key("up_to"), "up_to is the longest ban, so it cannot be less than for, %v", b.For)
	}
}
