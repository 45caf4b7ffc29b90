package policy

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// Terms is what a plan, an override, a plan source or a request changes in one
// limit. A zero field keeps the value that would apply without it.
type Terms struct {
	Rate        Rate        `yaml:"rate,omitempty"`
	Concurrency Slots       `yaml:"concurrency,omitempty"`
	Burst       int64       `yaml:"burst,omitempty"`
	Cost        int64       `yaml:"cost,omitempty"`
	Priority    Priority    `yaml:"priority,omitempty"`
	OnPartition OnPartition `yaml:"on_partition,omitempty"`
	// Anchor is the day on which fixed windows begin.
	Anchor Anchor `yaml:"anchor,omitempty"`
}

// Or returns t, with what it leaves unset taken from weaker. A rate and a
// concurrency are one setting: either replaces both.
func (t Terms) Or(weaker Terms) Terms {
	if t.Rate.IsZero() && t.Concurrency == 0 {
		t.Rate, t.Concurrency = weaker.Rate, weaker.Concurrency
	}
	t.Burst = cmp.Or(t.Burst, weaker.Burst)
	t.Cost = cmp.Or(t.Cost, weaker.Cost)
	t.Priority = cmp.Or(t.Priority, weaker.Priority)
	t.OnPartition = cmp.Or(t.OnPartition, weaker.OnPartition)
	t.Anchor = cmp.Or(t.Anchor, weaker.Anchor)
	return t
}

// Terms returns the limit's own terms, which apply to a client that has no others.
func (l *Limit) Terms() Terms {
	return Terms{l.Rate, l.Concurrency, l.Burst, l.Cost, l.Priority, l.OnPartition, l.Anchor}
}

// CheckTerms says why terms do not suit a valid limit, such as a concurrency for
// a rate, or returns nil. Only an error allocates.
func (l *Limit) CheckTerms(t Terms) error {
	_, err := l.checkTerms(&t)
	return err
}

const (
	unknownPriority = "unknown priority %d; expected PriorityLow to PriorityCritical"
	slotsNotRate    = "a concurrency limit takes a number of slots, such as 16, not the rate %s"
)

var errAnchor = errors.New("anchor needs algorithm: fixed-window and a rate per month, per week or per several days")

// checkTerms also returns the key at fault.
func (l *Limit) checkTerms(t *Terms) (key string, err error) {
	if err := t.Rate.validate(); err != nil {
		return "rate", fmt.Errorf("rate %s: %w; %s", t.Rate, err, rateForm)
	}
	// Under a concurrency, an unlimited rate is another way to write unlimited slots.
	meansSlots := t.Rate.IsZero() || t.Rate.IsUnlimited() && t.Concurrency == 0
	switch {
	case l.Concurrency != 0 && !meansSlots:
		return "rate", fmt.Errorf(slotsNotRate, t.Rate)
	case l.Concurrency == 0 && t.Concurrency != 0:
		return "concurrency", errors.New("a rate limit takes a rate, such as 600/min, not a concurrency")
	case t.Concurrency < 0 && t.Concurrency != NoSlots:
		return "concurrency", errors.New("concurrency cannot be negative; expected a number such as 8")
	case t.Burst < 0 || t.Cost < 0:
		return "burst", errors.New("a burst or a cost cannot be negative; expected 1 or more")
	case t.Burst > 0 && l.Algorithm != bucket.TokenBucket && l.Algorithm != bucket.LeakyBucket:
		return "burst", fmt.Errorf("burst has no meaning under %v; it needs a rate and algorithm: token-bucket", l.Algorithm)
	case t.Burst > 0 && l.Queue != 0:
		return "burst", errors.New("burst and queue both size the bucket; keep one")
	case t.Burst > 0 && l.MaxDelay != 0:
		return "burst", errors.New("a leaky bucket is sized by max_delay, or by a burst on the limit itself; keep one")
	case t.Priority > PriorityCritical:
		return "priority", fmt.Errorf(unknownPriority, uint8(t.Priority))
	case t.OnPartition > PartitionDeny:
		return "on_partition", fmt.Errorf("unknown partition mode %d; expected PartitionLocal to PartitionDeny", uint8(t.OnPartition))
	case !t.Anchor.IsZero() && !l.inWholeDays(cmp.Or(t.Rate, l.Rate)):
		return "anchor", errAnchor
	}
	return "", nil
}

// inWholeDays reports whether the limit's windows can begin on a date, given this rate.
func (l *Limit) inWholeDays(r Rate) bool {
	return l.Algorithm == bucket.FixedWindow && r.window%bucket.Day == 0
}
