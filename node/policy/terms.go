package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// Terms is what a plan, an override, a plan source or a request changes in one
// limit. A zero field keeps the value that would apply without it.
type Terms struct {
	Rate        Rate
	Concurrency Slots
	Burst       int64
	Cost        int64
	Priority    Priority
	OnPartition OnPartition
	// Anchor is the day on which fixed windows begin.
	Anchor Anchor
}

// Or returns t, with what it leaves unset taken from weaker. A rate and a
// concurrency are one setting: either replaces both.
func (t Terms) Or(weaker Terms) Terms {
	if !t.hasAmount() {
		t.Rate, t.Concurrency = weaker.Rate, weaker.Concurrency
	}
	t.Burst, t.Cost, t.Anchor = cmp.Or(t.Burst, weaker.Burst), cmp.Or(t.Cost, weaker.Cost), cmp.Or(t.Anchor, weaker.Anchor)
	t.Priority, t.OnPartition = cmp.Or(t.Priority, weaker.Priority), cmp.Or(t.OnPartition, weaker.OnPartition)
	return t
}

func (t *Terms) hasAmount() bool { return !t.Rate.IsZero() || t.Concurrency != 0 }

// TierWith returns tier i with terms laid over it, or why they do not suit the
// limit. Unless the result is Unlimited, its Rule is valid. Only an error allocates.
func (l *CompiledLimit) TierWith(i int, terms Terms) (Tier, error) {
	t, _, err := l.resolve(terms, &l.terms[i])
	if err == nil && l.index == callSiteIndex && !terms.hasAmount() {
		err = errNoAmount
	}
	if err != nil {
		return Tier{}, fmt.Errorf("limit %s: %w", quote(l.Name()), err)
	}
	t.Plan, t.Override = l.tiers[i].Plan, l.tiers[i].Override
	return t, nil
}

// SetsAmount reports whether tier i is a plan or an override with a rate or a
// concurrency of its own, in place of the limit's.
func (l *CompiledLimit) SetsAmount(i int) bool { return l.setsAmount[i] }

// resolve makes a tier of terms laid over base, which leaves nothing to inherit.
// With an error, it returns the key at fault.
func (l *CompiledLimit) resolve(own Terms, base *Terms) (t Tier, key string, err error) {
	s := &l.source
	if key, err := own.check(s); err != nil {
		return Tier{}, key, err
	}
	all, r := own.Or(*base), &t.Rule
	t.Cost, t.Priority, t.OnPartition = cmp.Or(all.Cost, 1), all.Priority, all.OnPartition
	r.Algorithm = s.Algorithm
	switch {
	case all.Rate.IsUnlimited() || all.Concurrency == UnlimitedSlots:
		t.Unlimited = true
	case s.Algorithm == bucket.Concurrency:
		r.Amount, r.Window = all.Concurrency.count(), Lease
	default:
		r.Amount, r.Window, r.Burst = all.Rate.amount, all.Rate.window, all.Burst
		r.CalendarMonth = all.Rate.kind == rateMonthly && s.Algorithm == bucket.FixedWindow
		if s.Algorithm == bucket.LeakyBucket && r.Burst == 0 {
			r.Burst = 1 + waiting(all.Rate, s.Queue, s.MaxDelay)
		}
		r.Anchor = all.Anchor.in(r)
		if followsCalendar(r) {
			r.Location = l.zone
		}
	}
	if !own.Anchor.IsZero() && !inWholeDays(r) {
		return Tier{}, "anchor", errAnchor
	}
	return t, "", nil
}

var errAnchor = errors.New("anchor needs algorithm: fixed-window and a rate per month, per week or per several days")

// followsCalendar reports whether a rule's windows begin at a time zone's midnight.
func followsCalendar(r *bucket.Rule) bool {
	return r.Algorithm == bucket.FixedWindow && (r.CalendarMonth || r.Window == bucket.Day || r.Anchor != 0)
}

// waiting returns how many units fit in a queue, and drain within a delay.
func waiting(rate Rate, queue Slots, delay time.Duration) int64 {
	most := uint64(math.MaxInt64 - 1)
	if queue != 0 {
		most = uint64(queue.count())
	}
	hi, lo := bits.Mul64(uint64(rate.amount), uint64(delay))
	if delay != 0 && hi < uint64(rate.window) {
		drained, _ := bits.Div64(hi, lo, uint64(rate.window))
		most = min(most, drained)
	}
	return int64(most)
}

// check says why the terms do not suit a limit, and which key is at fault.
func (t *Terms) check(s *Limit) (key string, err error) {
	if err := t.Rate.validate(); err != nil {
		return "rate", fmt.Errorf("rate %s: %w; %s", t.Rate, err, rateForm)
	}
	switch concurrent := s.Algorithm == bucket.Concurrency; {
	case t.Priority > PriorityCritical:
		return "priority", fmt.Errorf("unknown priority %d; expected PriorityLow to PriorityCritical", uint8(t.Priority))
	case concurrent && !t.Rate.IsZero() && (!t.Rate.IsUnlimited() || t.Concurrency != 0 || s.Concurrency == 0):
		return "rate", fmt.Errorf("a concurrency limit takes a number of slots, such as 16, not the rate %s", t.Rate)
	case !concurrent && t.Concurrency != 0:
		return "concurrency", errors.New("a rate limit takes a rate, such as 600/min, not a concurrency")
	case t.Concurrency < 0 && t.Concurrency != NoSlots:
		return "concurrency", errors.New("concurrency cannot be negative; expected a number such as 8")
	case t.Burst < 0 || t.Cost < 0:
		return "burst", errors.New("a burst or a cost cannot be negative; expected 1 or more")
	case t.Burst > 0 && s.Algorithm != bucket.TokenBucket && s.Algorithm != bucket.LeakyBucket:
		return "burst", fmt.Errorf("burst has no meaning under %v; it needs a rate and algorithm: token-bucket", s.Algorithm)
	case t.Burst > 0 && s.Queue != 0:
		return "burst", errors.New("burst and queue both size the bucket; keep one")
	case t.Burst > 0 && s.MaxDelay != 0:
		return "burst", errors.New("a leaky bucket is sized by max_delay, or by a burst on the limit itself; keep one")
	case t.OnPartition > PartitionDeny:
		return "on_partition", fmt.Errorf("unknown partition mode %d; expected PartitionLocal to PartitionDeny", uint8(t.OnPartition))
	}
	return "", nil
}
