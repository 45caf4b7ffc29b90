// Package decide is the one decision path under every adapter. It turns a request
// and a policy into the engine's charges, and their verdicts into a decision. Like
// the engine it has no clock, socket or goroutine, so the node and the simulator
// share it.
package decide

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// ErrUnknownLimit is returned for a limit that the policy does not name.
var ErrUnknownLimit = errors.New("unknown limit")

// ErrNeedsCheck is node.ErrNeedsCheck.
var ErrNeedsCheck = errors.New("a concurrency slot has to be freed: use Check or WaitFor, and Finish")

// Accounts finds a token's account and terms, and may wait briefly for it.
type Accounts func(context.Context, policy.TokenDigest) (policy.Account, compiled.TermsTable, Answer)

// Answer is what is known of a token's account.
type Answer uint8

// The answers.
const (
	Pending Answer = iota // the plan source has not said, or cannot
	Absent
	Found
)

// Config is what a Decider needs.
type Config struct {
	Engine *engine.Engine
	Policy *compiled.Policy
	// Own, if not nil, is a policy that the program was written for. Those of its
	// limits that Policy lacks still apply to requests that name them.
	Own *compiled.Policy
	// Mistakes is told of input that is served in spite of being wrong. It may be nil.
	Mistakes *mistakes.Log
	// Accounts finds the tokens that the policy does not list. It may be nil.
	Accounts Accounts
	// Contracts says that Accounts may give terms, and so is asked even if the plan is known.
	Contracts bool
	// Now reads the clock again after Accounts, which may wait. It is needed with it.
	Now func() int64
	// Notices takes the marks that are crossed. It may be nil.
	Notices *Notices
	// OnPartition applies to limits that set none.
	OnPartition policy.OnPartition
	// Overrides are temporary, and beat the policy. One for a limit that the
	// policy lacks is ignored.
	Overrides []Override
	// Previous is the Decider that this one replaces, if any. Limits of the same
	// name go on with its Counts.
	Previous *Decider
}

// Decider applies one policy. Its rules never change, and it is safe for concurrent use.
type Decider struct {
	engine      *engine.Engine
	policy      *compiled.Policy
	accounts    Accounts
	contracts   bool
	now         func() int64
	onPartition policy.OnPartition
	top         policy.Priority // the policy's highest class, if it has any
	limits      []limit
	byName      map[string]*limit
	callSites   callSites
	blocks      map[Subject]int64 // from every limit, until then
	digests     *digests
	plans       map[string]bool // that the policy names
	mistakes    *mistakes.Log
	notices     *Notices
}

// limit is a limit of the policy, ready for the engine.
type limit struct {
	*compiled.Limit
	name string
	by   Kind // that of its first dimension
	// A check reads these so often that it pays to have them at hand.
	shadow, concurrent, leaky bool
	strict, hidden, list      bool
	plain                     bool
	followed                  bool // it has a ban or marks
	bans                      *bans
	exempts                   bool // the policy or the limit exempts some clients
	singlesOut                bool // the policy has overrides for it
	overridden                bool // a temporary override or a block may apply
	defaultTier               int  // that of the default plan
	salts                     [kinds]engine.Key
	tiers                     []tier
	overrides                 map[Subject]*override
	counts                    *Counts
	dimensionNames            []string // each with the limit's, for warnings
	// kept is set for a limit of Config.Own, and says whether a request has named it.
	kept *atomic.Bool
}

// tier is a limit's terms for some clients.
type tier struct {
	compiled.Tier
	// The engine gives known clients' keys the room that it keeps from strangers'.
	stranger, known *engine.Limit
	shedder         *shedder // if the limit is global
}

// New prepares a policy for use.
func New(cfg Config) (*Decider, error) {
	sources := limitsOf(cfg.Policy, cfg.Own)
	d := &Decider{
		engine: cfg.Engine, policy: cfg.Policy, accounts: cfg.Accounts, now: cfg.Now, onPartition: cfg.OnPartition,
		top: cfg.Policy.TopPriority(), limits: make([]limit, len(sources)), byName: make(map[string]*limit),
		digests: newDigests(), mistakes: cfg.Mistakes, contracts: cfg.Contracts, notices: cfg.Notices,
	}
	for i, source := range sources {
		l := &d.limits[i]
		if err := d.prepare(l, source); err != nil {
			return nil, fmt.Errorf("limit %q: %w", l.name, err)
		}
		if i >= cfg.Policy.NumLimits() {
			l.kept = new(atomic.Bool)
		}
		if cfg.Previous != nil {
			l.succeed(cfg.Previous.byName[l.name])
		}
		d.byName[l.name] = l
	}
	for _, o := range cfg.Overrides {
		d.addOverride(o)
	}
	d.openCallSites(&cfg)
	d.findPlans(cfg.Previous)
	return d, nil
}

// limitsOf returns the limits of p, and then those that only own has. Own may be nil.
func limitsOf(p, own *compiled.Policy) (all []*compiled.Limit) {
	for i := range p.NumLimits() {
		all = append(all, p.Limit(i))
	}
	for i := 0; own != nil && i < own.NumLimits(); i++ {
		if _, shared := p.LimitNamed(own.Limit(i).Name()); !shared {
			all = append(all, own.Limit(i))
		}
	}
	return all
}

// succeed takes over what an earlier limit of the same name has recorded, if there was one.
func (l *limit) succeed(earlier *limit) {
	if earlier == nil {
		return
	}
	l.counts = earlier.counts
	if l.kept != nil && earlier.kept != nil {
		l.kept = earlier.kept
	}
}

// Kept returns the limits of Config.Own that the policy lacks and requests have named.
func (d *Decider) Kept() (names []string) {
	for i := range d.limits {
		if l := &d.limits[i]; l.kept != nil && l.kept.Load() {
			names = append(names, l.name)
		}
	}
	return names
}

func (d *Decider) prepare(l *limit, source *compiled.Limit) error {
	*l = limit{Limit: source, name: source.Name(), by: kindOf(source.Dimension(0)), counts: new(Counts)}
	l.shadow, l.concurrent, l.leaky = source.Shadow(), source.Algorithm() == bucket.Concurrency, source.Algorithm() == bucket.LeakyBucket
	l.strict, l.hidden, l.list = source.Strict(), source.Hidden(), source.NumDimensions() > 1
	for i := range source.NumDimensions() {
		l.dimensionNames = append(l.dimensionNames, l.name+" by "+source.Dimension(i).String())
	}
	l.exempts = !d.policy.Exempt().Empty() || !source.Exempt().Empty()
	l.singlesOut, l.defaultTier = source.Tier(source.NumTiers()-1).Override != "", source.PlanTier(d.policy.DefaultPlan())
	l.salt()
	l.tiers = make([]tier, source.NumTiers())
	for i := range l.tiers {
		var err error
		if l.tiers[i], err = d.newTier(l, source.Tier(i)); err != nil {
			return err
		}
	}
	shareShedder(l.tiers)
	var err error
	l.bans, err = d.newBans(l)
	l.followed = l.bans != nil || l.NumNotifications() > 0
	l.plain = l.isPlain()
	return err
}

func (l *limit) salt() {
	for kind := range l.salts {
		sum := sha256.Sum256(append([]byte{byte(kind)}, l.name...))
		l.salts[kind] = engine.Key(sum[:])
	}
}

func (d *Decider) newTier(l *limit, terms compiled.Tier) (t tier, err error) {
	t.Tier = terms
	if terms.OnPartition == 0 {
		t.OnPartition = d.onPartition
	}
	if terms.Unlimited {
		return t, nil
	}
	spec := engine.LimitSpec{Name: l.name, Rule: terms.Rule, Strict: l.strict}
	if t.stranger, err = d.engine.Limit(spec); err != nil {
		return t, err
	}
	spec.Known = true
	if t.known, err = d.engine.Limit(spec); err == nil && l.by == KindGlobal && terms.Rule.Amount > 0 {
		t.shedder, err = d.newShedder(l, terms.Rule)
	}
	return t, err
}

// Policy returns the policy that the Decider applies.
func (d *Decider) Policy() *compiled.Policy { return d.policy }

// NeedsClusterSize reports whether any limit does more in a partition than
// enforce itself on each side.
func (d *Decider) NeedsClusterSize() bool {
	for i := range d.limits {
		for _, t := range d.limits[i].tiers {
			if t.OnPartition > policy.PartitionLocal {
				return true
			}
		}
	}
	return false
}

// find returns the limit of a name, or nil. Comparing a few names beats hashing one.
func (d *Decider) find(name string) *limit {
	if len(d.limits) > 8 {
		return d.byName[name]
	}
	for i := range d.limits {
		if d.limits[i].name == name {
			return &d.limits[i]
		}
	}
	return nil
}

func (d *Decider) unknownLimit() error {
	// The name is not echoed, in case a token was passed in its place.
	names := make([]string, min(len(d.limits), 8))
	for i := range names {
		names[i] = d.limits[i].name
	}
	return fmt.Errorf("%w: the policy's limits include %q", ErrUnknownLimit, names)
}

// key returns the counter of a subject under the limit. Each of the two digests
// in it is a SHA-256, so no one can steer a key into another's.
func (l *limit) key(s *Subject) (key engine.Key) {
	l.keyInto(&key, s)
	return key
}

// keyInto is key without the copies, which a check would notice.
func (l *limit) keyInto(key *engine.Key, s *Subject) { xorInto(key, &s.Digest, &l.salts[s.Kind]) }

// derived returns a further counter that belongs to a key, for a purpose that
// label tells from all others.
func derived(key engine.Key, label ...byte) engine.Key {
	var buf [32]byte
	sum := sha256.Sum256(append(append(buf[:0], key[:]...), label...))
	return engine.Key(sum[:])
}

func xor(a, b engine.Key) engine.Key {
	xorInto(&a, &a, &b)
	return a
}

func xorInto(dst, a, b *engine.Key) {
	le := binary.LittleEndian
	le.PutUint64(dst[:8], le.Uint64(a[:8])^le.Uint64(b[:8]))
	le.PutUint64(dst[8:], le.Uint64(a[8:])^le.Uint64(b[8:]))
}
