package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// maxCallSites bounds the names, each of which is a label of some metrics.
const maxCallSites = 1000

// callSites is the limits that requests have brought with them.
type callSites struct {
	rules  *Rules
	policy *compiled.Policy // one that allows them, or nil

	mu     sync.Mutex // for writers, who replace the map
	byName atomic.Pointer[map[string]callSite]
}

// callSite has a limit for each algorithm that a name has been used with, latest last.
// They share their keys and their Counts.
type callSite []*Limit

func (site callSite) under(algorithm bucket.Algorithm) *Limit {
	for _, l := range site {
		if l.Algorithm == algorithm {
			return l
		}
	}
	return nil
}

// newCallSites allows limits at the call site if the policy or the program's own does.
// The previous ones go on with their Counts, unless they are now listed.
func newCallSites(r *Rules, from *Sources, previous *callSites) *callSites {
	cs := &callSites{rules: r}
	switch {
	case from.Policy.CallSiteLimits:
		cs.policy = from.Policy
	case from.Own != nil && from.Own.CallSiteLimits:
		cs.policy = from.Own
	default:
		return cs
	}
	kept := make(map[string]callSite)
	for name, site := range previous.all() {
		for _, earlier := range site {
			l, err := cs.newLimit(name, earlier.Algorithm, earlier)
			if err == nil && r.listed(name) == nil {
				kept[name] = append(kept[name], l)
			}
		}
	}
	cs.byName.Store(&kept)
	return cs
}

func (cs *callSites) newLimit(name string, algorithm bucket.Algorithm, earlier *Limit) (*Limit, error) {
	source, err := cs.policy.CallSiteLimit(name, algorithm)
	if err != nil {
		return nil, err
	}
	l, err := newLimit(cs.rules, source)
	if err != nil {
		return nil, err
	}
	l.succeed(earlier)
	return l, nil
}

func (cs *callSites) all() map[string]callSite {
	if m := cs.byName.Load(); m != nil {
		return *m
	}
	return nil
}

// find returns the latest limit of a name, or nil.
func (cs *callSites) find(name string) *Limit {
	if site := cs.all()[name]; len(site) > 0 {
		return site[len(site)-1]
	}
	return nil
}

// latest returns the latest limit of each name, by name.
func (cs *callSites) latest() (limits []*Limit) {
	for _, name := range slices.Sorted(maps.Keys(cs.all())) {
		limits = append(limits, cs.find(name))
	}
	return limits
}

// describedBy returns the limit that a request gives under a name which is not listed.
func (cs *callSites) describedBy(req *api.Request, name string) (*Limit, error) {
	terms := req.Terms[name].Or(policy.Terms{Rate: req.DefaultRates[name]})
	switch {
	case terms == policy.Terms{}:
		return nil, cs.rules.UnknownLimit()
	case cs.policy == nil:
		return nil, fmt.Errorf("%w; to give a limit at the call site, set call_site_limits in the policy", cs.rules.UnknownLimit())
	}
	if l := cs.all()[name].under(compiled.AlgorithmOf(terms)); l != nil {
		return l, nil
	}
	l, err := cs.add(name, terms)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadTerms, err)
	}
	return l, nil
}

// add makes a limit, unless another request just has.
func (cs *callSites) add(name string, terms policy.Terms) (*Limit, error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	known := cs.all()
	algorithm := compiled.AlgorithmOf(terms)
	if l := known[name].under(algorithm); l != nil {
		return l, nil
	}
	if known[name] == nil && len(known) >= maxCallSites {
		return nil, fmt.Errorf("requests have given %d limits already; a client belongs in the key, not in a limit's name", maxCallSites)
	}
	l, err := cs.newLimit(strings.Clone(name), algorithm, cs.find(name))
	if err != nil {
		return nil, err
	}
	if _, err := l.TierWith(0, terms); err != nil {
		return nil, err
	}
	next := maps.Clone(known)
	next[l.name] = append(slices.Clip(known[name]), l)
	cs.byName.Store(&next)
	return l, nil
}
