package compiled

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/wording"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Lease is how long a slot stays taken after its node dies.
const Lease = 6 * time.Second

// Tier is the terms of a limit for one group of clients, with nothing left to inherit.
type Tier struct {
	// Plan or Override says whom the tier is for. Both are empty in the default
	// tier. Override gives a token or a header's value as sha256:<hex>.
	Plan, Override string
	// Rule is valid unless Unlimited is set.
	Rule      bucket.Rule
	Unlimited bool
	// Budget is the rule under which usage is recorded, whatever is enforced. It has the first
	// rate with a window over a day among the terms, the policy's tier and the limit, and is
	// zero if there is none.
	Budget bucket.Rule
	// Cost is at least 1.
	Cost int64
	// Priority and OnPartition may be unset.
	Priority    policy.Priority
	OnPartition policy.OnPartition
}

// SetsAmount reports whether tier i is a plan or an override with a rate or a
// concurrency of its own, in place of the limit's.
func (l *Limit) SetsAmount(i int) bool { return hasAmount(&l.terms[i]) }

func hasAmount(t *policy.Terms) bool { return !t.Rate.IsZero() || t.Concurrency != 0 }

// TierWith returns tier i with terms laid over it, or why they do not suit the
// limit. Unless the result is Unlimited, its Rule is valid. Only an error allocates.
func (l *Limit) TierWith(i int, terms policy.Terms) (Tier, error) {
	all := terms.Or(l.terms[i])
	// The tier's anchor need not suit a new rate, but a new anchor must suit the tier's rate.
	terms.Rate, terms.Concurrency = all.Rate, all.Concurrency
	err := l.CheckTerms(terms)
	if err == nil && l.Index == callSiteIndex && !hasAmount(&all) {
		err = errNoAmount
	}
	if err != nil {
		return Tier{}, fmt.Errorf("limit %s: %w", wording.Quote(l.Name), err)
	}
	return l.newTier(all, l.terms[i].Rate, l.Tiers[i].Plan, l.Tiers[i].Override), nil
}

// addTier returns the index of a new tier.
func (l *Limit) addTier(terms policy.Terms, plan, override string) int {
	l.Tiers = append(l.Tiers, l.newTier(terms, terms.Rate, plan, override))
	l.terms = append(l.terms, terms)
	return len(l.Tiers) - 1
}

// newTier lays terms that suit the limit over its own. Beneath is the rate of the policy's tier.
func (l *Limit) newTier(terms policy.Terms, beneath policy.Rate, plan, override string) Tier {
	terms = terms.Or(l.Terms())
	t := Tier{
		Plan:        plan,
		Override:    override,
		Rule:        bucket.Rule{Algorithm: l.Algorithm},
		Unlimited:   terms.Rate.IsUnlimited() || terms.Concurrency == policy.UnlimitedSlots,
		Cost:        cmp.Or(terms.Cost, 1),
		Priority:    terms.Priority,
		OnPartition: terms.OnPartition,
	}
	if !t.Unlimited {
		l.fillRule(&t.Rule, &terms)
	}
	for _, rate := range [...]policy.Rate{terms.Rate, beneath, l.Rate} {
		if (bucket.Rule{Window: rate.Window()}).Budget() {
			terms.Rate = rate
			t.Budget.Algorithm = l.Algorithm
			l.fillRule(&t.Budget, &terms)
			break
		}
	}
	return t
}

func (l *Limit) fillRule(r *bucket.Rule, t *policy.Terms) {
	r.Amount = t.Rate.Amount()
	r.Window = t.Rate.Window()
	r.Burst = t.Burst
	switch {
	case r.Algorithm == bucket.Concurrency:
		r.Amount = count(t.Concurrency)
		r.Window = Lease
	case r.Algorithm == bucket.LeakyBucket && r.Burst == 0:
		r.Burst = 1 + waiting(t.Rate, l.Queue, l.MaxDelay)
	case r.Algorithm == bucket.FixedWindow:
		r.CalendarMonth = t.Rate.IsMonthly()
		r.Anchor = anchorIn(r, t.Anchor)
		if r.CalendarMonth || r.Window == bucket.Day || r.Anchor != 0 {
			r.Location = l.zone
		}
	}
}

// count reads [policy.NoSlots] as 0.
func count(s policy.Slots) int64 { return max(0, int64(s)) }

// waiting returns how many units fit in a queue, and drain within a delay.
func waiting(rate policy.Rate, queue policy.Slots, delay time.Duration) int64 {
	most := uint64(math.MaxInt64 - 1)
	if queue != 0 {
		most = uint64(count(queue))
	}
	hi, lo := bits.Mul64(uint64(rate.Amount()), uint64(delay))
	if window := uint64(rate.Window()); delay != 0 && hi < window {
		drained, _ := bits.Div64(hi, lo, window)
		most = min(most, drained)
	}
	return int64(most)
}

// anchorIn returns an anchor as a fixed window holds it. Dates that begin the same
// windows give the same number, so a million billing dates make only 31 rules.
func anchorIn(r *bucket.Rule, a policy.Anchor) int {
	switch {
	case a.IsZero() || r.Window <= bucket.Day || r.Window%bucket.Day != 0:
		return 0
	case r.CalendarMonth:
		return a.Date().Day()
	}
	days := int(r.Window / bucket.Day)
	since1970 := int(a.Date().Unix() / int64(bucket.Day/time.Second))
	return 1 + ((since1970-1)%days+days)%days
}
