package compiled

import (
	"errors"
	"fmt"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/wording"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// callSiteIndex is the Index of a limit that the policy does not list.
const callSiteIndex = -1

var errNoAmount = errors.New("the policy does not list it, so its terms need a rate or a concurrency")

// AlgorithmOf returns the algorithm of a limit that has only these terms: concurrency
// for slots, a token bucket with a burst, a fixed window for a month or with an anchor,
// and otherwise a sliding window, as in a policy file.
func AlgorithmOf(t policy.Terms) bucket.Algorithm {
	switch {
	case t.Concurrency != 0:
		return bucket.Concurrency
	case t.Burst != 0:
		return bucket.TokenBucket
	case t.Rate.IsMonthly() || !t.Anchor.IsZero():
		return bucket.FixedWindow
	}
	return bucket.SlidingWindow
}

// CallSiteLimit returns a limit by client that the policy does not list. Its Index
// is -1, and its one tier is unlimited: [Limit.TierWith] gives it terms.
// It allocates, so keep it for each name and [AlgorithmOf].
func (c *Policy) CallSiteLimit(name string, algorithm bucket.Algorithm) (*Limit, error) {
	if !c.CallSiteLimits {
		return nil, fmt.Errorf("the policy has no limit %s; list it, or set call_site_limits", wording.Quote(name))
	}
	in := policy.Limit{Name: name, Rate: policy.Unlimited(), Algorithm: algorithm}
	if algorithm == bucket.Concurrency {
		in.Rate, in.Concurrency = policy.Rate{}, policy.UnlimitedSlots
	}
	alone, err := (&policy.Policy{Limits: []policy.Limit{in}}).Canonical()
	if err != nil {
		return nil, err
	}
	l := newLimit(alone, 0)
	l.Index = callSiteIndex
	return l, nil
}
