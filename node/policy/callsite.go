package policy

import (
	"errors"
	"fmt"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// callSiteIndex is the Index of a limit that the policy does not list.
const callSiteIndex = -1

var errNoAmount = errors.New("the policy does not list it, so its terms need a rate or a concurrency")

// CallSiteLimits reports whether a request may name a limit that the policy does
// not list, and give its terms.
func (c *Compiled) CallSiteLimits() bool { return c.source.CallSiteLimits }

// Algorithm returns the algorithm of a limit that has only these terms: concurrency
// for slots, a fixed window for a month or with an anchor, and otherwise a token
// bucket. A burst always means a token bucket.
func (t Terms) Algorithm() bucket.Algorithm {
	switch {
	case t.Concurrency != 0:
		return bucket.Concurrency
	case t.Burst == 0 && (t.Rate.kind == rateMonthly || !t.Anchor.IsZero()):
		return bucket.FixedWindow
	}
	return bucket.TokenBucket
}

// CallSiteLimit returns a limit by client that the policy does not list. Its Index
// is -1, and its one tier is unlimited: [CompiledLimit.TierWith] gives it terms.
// It allocates, so keep it for each name and [Terms.Algorithm].
func (c *Compiled) CallSiteLimit(name string, algorithm bucket.Algorithm) (*CompiledLimit, error) {
	if !c.CallSiteLimits() {
		return nil, fmt.Errorf("the policy has no limit %s; list it, or set call_site_limits", quote(name))
	}
	in := Limit{Name: name, Rate: Unlimited(), Algorithm: algorithm}
	if algorithm == bucket.Concurrency {
		in.Rate, in.Concurrency = Rate{}, UnlimitedSlots
	}
	alone, err := index(&Policy{Clients: Clients{IPv6Prefix: c.IPv6Prefix()}, Limits: []Limit{in}}, nil)
	if err != nil {
		return nil, err
	}
	l := alone.limits[0]
	l.index = callSiteIndex
	return l, nil
}
