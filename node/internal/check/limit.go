package check

import (
	"cmp"
	"crypto/sha256"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// Limit is a limit of the policy, ready for the engine. Only its Counts and its roster change.
type Limit struct {
	*compiled.Limit
	rules *Rules

	// Every check reads these, so they are at hand.
	name       string
	by         Kind // of its first dimension
	list       bool // it has further dimensions
	shadow     bool
	hidden     bool
	concurrent bool
	leaky      bool
	exempts    bool // the policy or the limit exempts some clients
	singlesOut bool // the policy has overrides for it
	marked     bool // it has marks of notify_at
	reserves   bool // it has reservations

	salts       [kinds]store.Key
	tiers       []tier
	tierByBasis map[basis]int
	defaultTier int            // that of the default plan
	overrides   *overrideTable // the operators'
	bans        *bans          // nil unless it bans
	estimates   estimates
	counts      *Counts
	roster      *roster

	// dimensionNames has each dimension with the limit's name, for warnings.
	dimensionNames []string
	// onlyOwn says that the limit is in Sources.Own and not in the policy, and named that a
	// request has asked for it all the same.
	onlyOwn bool
	named   *atomic.Bool
}

// tier is a limit's terms for some clients. Its OnPartition is always set.
type tier struct {
	compiled.Tier
	basis basis
	// The engine gives known clients' keys the room that it keeps from strangers'.
	stranger, known meters
	shedder         *shedder // if the limit is global
}

// newLimit prepares a limit.
func newLimit(r *Rules, source *compiled.Limit) (*Limit, error) {
	l := &Limit{
		Limit:       source,
		rules:       r,
		name:        source.Name,
		by:          KindOf(source.Dimensions[0]),
		list:        len(source.Dimensions) > 1,
		shadow:      source.Shadow,
		hidden:      source.Hidden,
		concurrent:  source.Algorithm == bucket.Concurrency,
		leaky:       source.Algorithm == bucket.LeakyBucket,
		exempts:     !r.policy.Exemptions.Empty() || !source.Exemptions.Empty(),
		singlesOut:  source.Tiers[len(source.Tiers)-1].Override != "",
		marked:      len(source.NotifyAt) > 0,
		reserves:    len(source.Reserved) > 0,
		salts:       saltsOf(source.Name),
		defaultTier: source.PlanTier(r.policy.Clients.DefaultPlan),
		tierByBasis: make(map[basis]int),
		overrides:   r.tables.of(source.Name),
		counts:      new(Counts),
		named:       new(atomic.Bool),
	}
	for _, dim := range source.Dimensions {
		l.dimensionNames = append(l.dimensionNames, l.name+" by "+dim.String())
	}
	for i, terms := range source.Tiers {
		t, err := l.newTier(terms)
		if err != nil {
			return nil, err
		}
		l.tiers = append(l.tiers, t)
		l.tierByBasis[t.basis] = i
	}
	shareShedder(l.tiers)

	var err error
	if l.estimates, err = newEstimates(l); err != nil {
		return nil, err
	}
	if source.Ban.For > 0 && !l.shadow {
		l.bans, err = newBans(l, source.Ban)
	}
	return l, err
}

// saltsOf returns what sets the keys of a limit apart from all others', for each kind of subject.
func saltsOf(name string) (salts [kinds]store.Key) {
	for kind := range salts {
		sum := sha256.Sum256(append([]byte{byte(kind)}, name...))
		salts[kind] = store.Key(sum[:])
	}
	return salts
}

func (l *Limit) newTier(terms compiled.Tier) (t tier, err error) {
	t.Tier = terms
	t.OnPartition = cmp.Or(terms.OnPartition, l.rules.cfg.OnPartition)
	t.basis = basisOf(&terms)
	if t.stranger, err = l.metersOf(nil, &terms, &terms, false, t.basis); err != nil {
		return t, err
	}
	if t.known, err = l.metersOf(nil, &terms, &terms, true, t.basis); err != nil {
		return t, err
	}
	if l.by == KindGlobal && terms.Rule.Amount > 0 {
		t.shedder, err = newShedder(l, terms.Rule)
	}
	return t, err
}

// succeed takes over what an earlier limit of the same name has recorded, if there was one.
func (l *Limit) succeed(earlier *Limit) {
	if earlier == nil {
		l.roster = &roster{byKey: make(map[store.Key]Identity)}
		return
	}
	l.roster = earlier.roster
	l.counts = earlier.counts
	if earlier.onlyOwn {
		l.named = earlier.named
	}
}

// Name returns the limit's name.
func (l *Limit) Name() string { return l.name }

// Rules returns those that the limit is part of.
func (l *Limit) Rules() *Rules { return l.rules }

// Concurrent reports whether the limit counts requests in flight.
func (l *Limit) Concurrent() bool { return l.concurrent }

// List reports whether the limit counts by several dimensions.
func (l *Limit) List() bool { return l.list }

// Marked reports whether the limit has marks of notify_at.
func (l *Limit) Marked() bool { return l.marked }

// Counts returns the limit's decisions. A request is counted as allowed only if all of its
// limits admitted it.
func (l *Limit) Counts() *Counts { return l.counts }

// fromCallSite reports whether only requests know the limit's terms.
func (l *Limit) fromCallSite() bool { return l.Index < 0 }
