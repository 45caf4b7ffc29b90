package envoy

import (
	"maps"
	"math"
	"strings"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	kind "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// takeOwnLimit makes the limit that a descriptor brings the rate of the limits that it
// meets. If it cannot, it notes why.
func (d *descriptor) takeOwnLimit(p *compiled.Policy) {
	if d.source.GetLimit() == nil {
		return
	}
	terms := policy.Terms{Rate: rateOf(d.source.GetLimit())}
	if terms.Rate.IsZero() {
		d.ownLimitFault = "give it a unit, from SECOND to YEAR, and a window of at most a year"
		return
	}
	names := d.req.Limits
	switch {
	case d.describes():
		names = adapter.LimitNames(nil, p, &d.req)
		if len(names) != 1 {
			d.ownLimitFault = "it does not match just one limit, so name the one that is meant, with descriptor_key: limit"
			return
		}
	case !d.understood() && d.keyed && p.CallSiteLimits:
		names = []string{d.callSiteName()}
		d.req.Limits = names
	case !d.understood():
		d.ownLimitFault = "name one of the policy's limits, or set call_site_limits: true there"
		return
	}
	d.req.Terms = make(map[string]policy.Terms, len(names))
	for _, name := range names {
		if l, listed := p.LimitNamed(name); listed {
			if _, err := l.TierWith(0, terms); err != nil {
				d.ownLimitFault = err.Error()
				continue
			}
		}
		d.req.Terms[name] = terms
	}
}

// callSiteName is made of keys, which Envoy's configuration sets, and so are few.
func (d *descriptor) callSiteName() string {
	var keys []string
	for _, e := range d.source.GetEntries() {
		keys = append(keys, e.GetKey())
	}
	return strings.Join(keys, ".")
}

// shareTerms gives a descriptor's own limit to the others that reach the same counter,
// which is charged on the terms of the first.
func shareTerms(all []descriptor) {
	for i := range all {
		own := &all[i]
		if own.source.GetLimit() == nil || len(own.req.Terms) == 0 {
			continue
		}
		for j := range all {
			other := &all[j].req
			if all[j].source.GetLimit() != nil || other.Key != own.req.Key || other.Client != own.req.Client {
				continue
			}
			if other.Terms == nil {
				other.Terms = make(map[string]policy.Terms)
			}
			maps.Copy(other.Terms, own.req.Terms)
		}
	}
}

// rateOf returns the zero Rate for a unit that is not known, or a window that overflows.
func rateOf(own *common.RateLimitDescriptor_RateLimitOverride) policy.Rate {
	amount := int64(own.GetRequestsPerUnit())
	units := int64(max(1, own.GetUnitMultiplier().GetValue()))
	length := unitLengths[own.GetUnit()]
	switch {
	case length == 0 || units > math.MaxInt64/int64(length):
		return policy.Rate{}
	case own.GetUnit() == kind.RateLimitUnit_MONTH && units == 1:
		return policy.PerMonth(amount)
	}
	return policy.Per(amount, time.Duration(units)*length)
}

var unitLengths = map[kind.RateLimitUnit]time.Duration{
	kind.RateLimitUnit_SECOND: time.Second,
	kind.RateLimitUnit_MINUTE: time.Minute,
	kind.RateLimitUnit_HOUR:   time.Hour,
	kind.RateLimitUnit_DAY:    bucket.Day,
	kind.RateLimitUnit_MONTH:  bucket.Month,
	kind.RateLimitUnit_YEAR:   365 * bucket.Day,
}
