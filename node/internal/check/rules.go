package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// The caller's mistakes, which package node documents.
var (
	ErrUnknownLimit = errors.New("unknown limit")
	ErrNeedsCheck   = errors.New("a concurrency slot has to be freed: use Check or WaitFor, and Finish")
	ErrBadTerms     = errors.New("the request's terms do not suit the limit")
)

// Accounts finds a token's account and terms, and may wait briefly for it.
type Accounts func(context.Context, policy.TokenDigest) (policy.Account, compiled.TermsTable, plancache.Answer)

// Config is what all the Rules of one replica share.
type Config struct {
	Engine *engine.Engine
	// Mistakes is told of input that is served in spite of being wrong.
	Mistakes *mistakes.Log
	// OnPartition applies to limits that set none.
	OnPartition policy.OnPartition

	// Accounts finds the tokens that the policy does not list. It may be nil.
	Accounts Accounts
	// Contracts says that Accounts may give terms, and so is asked even if the plan is known.
	Contracts bool
	// Misses counts the requests that Accounts has had no answer for. It is needed with it.
	Misses *Misses
	// Now reads the clock again after Accounts, which may wait. It is needed with it.
	Now func() int64
}

// Sources is what one Rules is made of.
type Sources struct {
	Policy *compiled.Policy
	// Own, if not nil, is a policy that the program was written for. Those of its
	// limits that Policy lacks still apply to requests that name them.
	Own *compiled.Policy
	// Previous is the Rules that this one replaces, if any. Limits of the same name go on
	// with its Counts.
	Previous *Rules
}

// Rules is one policy, ready for checks. It never changes, but for the operators' overrides
// and the limits that requests bring with them, and is safe for concurrent use.
type Rules struct {
	cfg    Config
	policy *compiled.Policy
	own    *compiled.Policy // may be nil

	limits    []*Limit // the policy's, in its order, and then those that only Sources.Own has
	byName    map[string]*Limit
	callSites *callSites

	top policy.Priority // the policy's highest class, or 0 if it uses none

	// These pass from each Rules to the next.
	digests *digests
	salt    *atomic.Pointer[[]byte]
	tables  *overrideTables
	blocks  *overrideTable // from every limit
}

// New makes a policy ready.
func New(cfg Config, from Sources) (*Rules, error) {
	r := &Rules{
		cfg:    cfg,
		policy: from.Policy,
		own:    from.Own,
		byName: make(map[string]*Limit),
		top:    from.Policy.TopPriority,
	}
	previous := from.Previous
	if previous == nil {
		previous = &Rules{callSites: new(callSites), digests: newDigests(), salt: new(atomic.Pointer[[]byte]), tables: new(overrideTables)}
		previous.SetSalt(nil)
	}
	r.digests = previous.digests
	r.salt = previous.salt
	r.tables = previous.tables
	r.blocks = r.tables.of("")

	for i, source := range limitsOf(from.Policy, from.Own) {
		l, err := newLimit(r, source)
		if err != nil {
			return nil, fmt.Errorf("limit %q: %w", source.Name, err)
		}
		l.onlyOwn = i >= len(from.Policy.Limits)
		l.succeed(previous.byName[l.name])
		r.limits = append(r.limits, l)
		r.byName[l.name] = l
	}
	r.callSites = newCallSites(r, &from, previous.callSites)
	return r, nil
}

// limitsOf returns the limits of p, and then those that only own has. Own may be nil.
func limitsOf(p, own *compiled.Policy) (all []*compiled.Limit) {
	all = append(all, p.Limits...)
	for i := 0; own != nil && i < len(own.Limits); i++ {
		if _, shared := p.LimitNamed(own.Limits[i].Name); !shared {
			all = append(all, own.Limits[i])
		}
	}
	return all
}

// Policy returns the policy that the Rules apply.
func (r *Rules) Policy() *compiled.Policy { return r.policy }

// listed returns the limit of a name, unless only requests have given it, or nil.
func (r *Rules) listed(name string) *Limit {
	// Comparing a few names is quicker than hashing one.
	const few = 8
	if len(r.limits) > few {
		return r.byName[name]
	}
	for _, l := range r.limits {
		if l.name == name {
			return l
		}
	}
	return nil
}

// Find returns the limit of a name, which a request may have given, or nil.
func (r *Rules) Find(name string) *Limit { return cmp.Or(r.listed(name), r.callSites.find(name)) }

// Limits returns every limit: the listed ones, and then those that requests have given.
func (r *Rules) Limits() []*Limit { return slices.Concat(r.limits, r.callSites.latest()) }

// UnknownLimit returns the error for a name that no limit has. It does not repeat the
// name, in case a token was passed in its place.
func (r *Rules) UnknownLimit() error {
	names := make([]string, min(len(r.limits), 8))
	for i := range names {
		names[i] = r.limits[i].name
	}
	return fmt.Errorf("%w: the policy's limits include %q", ErrUnknownLimit, names)
}

// Sheds reports whether the policy has classes, by which a global limit may shed.
func (r *Rules) Sheds() bool { return r.top != 0 }

// namesPlan reports whether the policy, or the program's own, gives a meaning to a plan.
func (r *Rules) namesPlan(plan string) bool {
	return r.policy.NamesPlan(plan) || r.own != nil && r.own.NamesPlan(plan)
}

// TakesCallSiteLimits reports whether requests may bring limits with them.
func (r *Rules) TakesCallSiteLimits() bool { return r.callSites.policy != nil }

// Kept returns the limits of Sources.Own that the policy lacks and requests have named.
func (r *Rules) Kept() (names []string) {
	for _, l := range r.limits {
		if l.onlyOwn && l.named.Load() {
			names = append(names, l.name)
		}
	}
	return names
}

// NeedsClusterSize reports whether any limit does more in a partition than
// enforce itself on each side.
func (r *Rules) NeedsClusterSize() bool {
	for _, l := range r.limits {
		for i := range l.tiers {
			if l.tiers[i].OnPartition > policy.PartitionLocal {
				return true
			}
		}
	}
	return false
}
