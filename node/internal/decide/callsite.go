package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// maxCallSites bounds the names, each of which is a label of some metrics.
const maxCallSites = 1000

// callSites is the limits that requests have brought with them.
type callSites struct {
	policy    *compiled.Policy // one that allows them, or nil
	overrides []Override
	mu        sync.Mutex // for writers, who replace the map
	byName    atomic.Pointer[map[string]callSite]
}

// callSite has a limit for each algorithm that a name has been used with, latest last.
// They share their keys and their Counts.
type callSite []*limit

func (cs *callSites) all() map[string]callSite {
	if m := cs.byName.Load(); m != nil {
		return *m
	}
	return nil
}

// find returns the latest limit of a name, or nil.
func (cs *callSites) find(name string) *limit {
	if site := cs.all()[name]; len(site) > 0 {
		return site[len(site)-1]
	}
	return nil
}

func (cs *callSites) names() []string { return slices.Sorted(maps.Keys(cs.all())) }

func (site callSite) under(algorithm bucket.Algorithm) *limit {
	for _, l := range site {
		if l.Algorithm() == algorithm {
			return l
		}
	}
	return nil
}

// openCallSites allows limits at the call site if the policy or the program's own does.
// Those that the previous Decider knew go on with their Counts.
func (d *Decider) openCallSites(cfg *Config) {
	cs := &d.callSites
	switch {
	case cfg.Policy.CallSiteLimits():
		cs.policy = cfg.Policy
	case cfg.Own != nil && cfg.Own.CallSiteLimits():
		cs.policy = cfg.Own
	default:
		return
	}
	cs.overrides = slices.Clone(cfg.Overrides)
	if cfg.Previous == nil {
		return
	}
	kept := make(map[string]callSite)
	for name, site := range cfg.Previous.callSites.all() {
		for _, earlier := range site {
			l, err := d.newCallSiteLimit(name, earlier.Algorithm(), earlier)
			if err == nil && d.find(name) == nil {
				kept[name] = append(kept[name], l)
			}
		}
	}
	cs.byName.Store(&kept)
}

// callSiteLimit returns the limit for a name that the policy does not list.
func (d *Decider) callSiteLimit(name string, req *Request) (*limit, error) {
	cs, terms := &d.callSites, req.Terms[name].Or(policy.Terms{Rate: req.DefaultRates[name]})
	switch {
	case terms == policy.Terms{}:
		return nil, d.unknownLimit()
	case cs.policy == nil:
		return nil, fmt.Errorf("%w; to give a limit at the call site, set call_site_limits in the policy", d.unknownLimit())
	}
	if l := cs.all()[name].under(compiled.AlgorithmOf(terms)); l != nil {
		return l, nil
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	known := cs.all()
	if l := known[name].under(compiled.AlgorithmOf(terms)); l != nil {
		return l, nil
	}
	if known[name] == nil && len(known) >= maxCallSites {
		return nil, fmt.Errorf("%w: requests have given %d limits already; a client belongs in the key, not in a limit's name", ErrBadTerms, maxCallSites)
	}
	l, err := d.newCallSiteLimit(strings.Clone(name), compiled.AlgorithmOf(terms), cs.find(name))
	if err == nil {
		_, err = l.TierWith(0, terms)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadTerms, err)
	}
	next := make(map[string]callSite, len(known)+1)
	maps.Copy(next, known)
	next[l.name] = append(slices.Clip(known[name]), l)
	cs.byName.Store(&next)
	return l, nil
}

func (d *Decider) newCallSiteLimit(name string, algorithm bucket.Algorithm, earlier *limit) (*limit, error) {
	source, err := d.callSites.policy.CallSiteLimit(name, algorithm)
	if err != nil {
		return nil, err
	}
	l := new(limit)
	if err := d.prepare(l, source); err != nil {
		return nil, err
	}
	l.succeed(earlier)
	l.overridden = len(d.blocks) > 0
	for _, o := range d.callSites.overrides {
		if o.Limit == name {
			d.attach(l, o)
		}
	}
	return l, nil
}

// findAny is find for an operator, who may also mean a limit that a request has given.
func (d *Decider) findAny(name string) *limit { return cmp.Or(d.find(name), d.callSites.find(name)) }

// unknownToOperator is the error for a name that findAny does not find.
func (d *Decider) unknownToOperator() error {
	if d.callSites.policy == nil {
		return d.unknownLimit()
	}
	return fmt.Errorf("%w; a limit given at the call site is known only to members that have had a request for it, so ask one of those", d.unknownLimit())
}

// fromCallSite reports whether only requests know the limit's terms.
func (l *limit) fromCallSite() bool { return l.Index() < 0 }
