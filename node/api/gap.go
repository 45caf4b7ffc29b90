package api

import (
	"fmt"
	"time"
)

// Gap is a time from which usage may be missing, as when every node was killed after the
// last save.
type Gap struct {
	// From is zero if all usage before To may be missing.
	From  time.Time `json:"from,omitzero"`
	To    time.Time `json:"to"`
	Cause string    `json:"cause"`
}

// Overlaps reports whether some of the gap lies between start and end.
func (g Gap) Overlaps(start, end time.Time) bool { return g.From.Before(end) && g.To.After(start) }

// String says what may be missing, and why.
func (g Gap) String() string {
	// Rounded outwards, so that the text covers the whole gap.
	to := g.To.Add(time.Second - 1).UTC().Format(time.RFC3339)
	if g.From.IsZero() {
		return fmt.Sprintf("usage before %s may be missing: %s", to, g.Cause)
	}
	return fmt.Sprintf("usage from %s to %s may be missing: %s", g.From.UTC().Format(time.RFC3339), to, g.Cause)
}
