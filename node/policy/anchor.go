package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/wording"
)

// Anchor is a date on which a fixed window of a month, a week or several days
// begins. It may be past or future. The zero Anchor is unset.
type Anchor struct {
	days int32 // since 1970-01-01
	set  bool
}

// AnchorOn returns the date that t shows in its own location.
func AnchorOn(t time.Time) Anchor {
	if t.IsZero() {
		return Anchor{}
	}
	year, month, day := t.Date()
	return Anchor{int32(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsInDay), true}
}

const secondsInDay = int64(bucket.Day / time.Second)

// dateLayouts has no order that could be day first or month first.
var dateLayouts = []string{"2006-1-2", "2006/1/2", "2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006"}

// ParseAnchor reads a date such as 2027-01-09 or 9 Jan 2027.
func ParseAnchor(text string) (Anchor, error) {
	for _, layout := range dateLayouts {
		if t, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return AnchorOn(t), nil
		}
	}
	return Anchor{}, fmt.Errorf("anchor %s is not a date; expected year-month-day with no time of day, such as 2027-01-09", wording.Quote(text))
}

// IsZero reports whether a is unset.
func (a Anchor) IsZero() bool { return !a.set }

// Date returns the start of the anchor's day in UTC, or the zero time if a is unset.
func (a Anchor) Date() time.Time {
	if a.IsZero() {
		return time.Time{}
	}
	return time.Unix(int64(a.days)*secondsInDay, 0).UTC()
}

// String returns the form that [ParseAnchor] reads, or "" if a is unset.
func (a Anchor) String() string {
	if a.IsZero() {
		return ""
	}
	return a.Date().Format(time.DateOnly)
}

// MarshalText implements [encoding.TextMarshaler].
func (a Anchor) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Empty text is unset.
func (a *Anchor) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*a = Anchor{}
		return nil
	}
	*a, err = ParseAnchor(string(text))
	return err
}
