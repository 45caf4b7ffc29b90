package compiled

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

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
func (l *Limit) WatchesStatus() bool {
	return len(l.CountStatus)+len(l.ResetStatus) > 0
}

// OnStatus returns what a response's HTTP status does.
func (l *Limit) OnStatus(status int) StatusEffect {
	_, resets := slices.BinarySearch(l.ResetStatus, status)
	_, counts := slices.BinarySearch(l.CountStatus, status)
	switch {
	case resets:
		return StatusResets
	case counts || len(l.CountStatus) == 0:
		return StatusCounts
	}
	return StatusGivesBack
}

// BanLength returns how long a ban lasts that begins a time after the key's last one
// ended. The last lasted 0 if there was none.
func BanLength(b policy.Ban, last, after time.Duration) time.Duration {
	longest := max(b.For, b.UpTo)
	if after > longest {
		return b.For
	}
	return min(max(b.For, 2*min(last, longest)), longest)
}
