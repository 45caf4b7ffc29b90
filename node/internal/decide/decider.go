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

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// ErrUnknownLimit is returned for a limit that the policy does not name.
var ErrUnknownLimit = errors.New("unknown limit")

// Config is what a Decider needs.
type Config struct {
	Engine *engine.Engine
	Policy *policy.Compiled
	// Accounts finds the tokens that the policy does not list. It may be nil.
	Accounts func(context.Context, policy.TokenDigest) (policy.Account, bool)
	// Now reads the clock again after Accounts, which may wait. It is needed with it.
	Now func() int64
	// OnPartition applies to limits that set none.
	OnPartition policy.OnPartition
	// Overrides are temporary, and beat the policy. One for a limit that the
	// policy lacks is ignored.
	Overrides []Override
	// Previous is the Decider that this one replaces, if any. Limits of the same
	// name go on with its Counts.
	Previous *Decider
}

// Decider applies one policy. It never changes, and is safe for concurrent use.
type Decider struct {
	engine      *engine.Engine
	policy      *policy.Compiled
	accounts    func(context.Context, policy.TokenDigest) (policy.Account, bool)
	now         func() int64
	onPartition policy.OnPartition
	top         policy.Priority // the policy's highest class, if it has any
	limits      []limit
	byName      map[string]*limit
	blocks      map[Subject]int64 // from every limit, until then
	digests     *digests
}

// limit is a limit of the policy, ready for the engine.
type limit struct {
	*policy.CompiledLimit
	name      string
	by        Kind
	salts     [kinds]engine.Key
	tiers     []tier
	overrides map[Subject]*override
	counts    *Counts
	direct    *tier // see Allow
}

// tier is a limit's terms for some clients.
type tier struct {
	policy.Tier
	// The engine gives known clients' keys the room that it keeps from strangers'.
	stranger, known *engine.Limit
	shedder         *shedder // if the limit is global
}

// New prepares a policy for use.
func New(cfg Config) (*Decider, error) {
	d := &Decider{
		engine: cfg.Engine, policy: cfg.Policy, accounts: cfg.Accounts, now: cfg.Now, onPartition: cfg.OnPartition,
		top: cfg.Policy.TopPriority(), limits: make([]limit, cfg.Policy.NumLimits()), byName: make(map[string]*limit),
	}
	for i := range d.limits {
		l := &d.limits[i]
		if err := d.prepare(l, cfg.Policy.Limit(i)); err != nil {
			return nil, fmt.Errorf("limit %q: %w", l.name, err)
		}
		if cfg.Previous != nil && cfg.Previous.byName[l.name] != nil {
			l.counts = cfg.Previous.byName[l.name].counts
		}
		d.byName[l.name] = l
	}
	for _, o := range cfg.Overrides {
		d.addOverride(o)
	}
	d.digests = newDigests()
	for i := range d.limits {
		d.limits[i].direct = d.directTier(&d.limits[i])
	}
	return d, nil
}

func (d *Decider) prepare(l *limit, source *policy.CompiledLimit) error {
	*l = limit{CompiledLimit: source, name: source.Name(), by: kindOf(source.By()), counts: new(Counts)}
	for kind := range l.salts {
		sum := sha256.Sum256(append([]byte{byte(kind)}, l.name...))
		l.salts[kind] = engine.Key(sum[:])
	}
	l.tiers = make([]tier, source.NumTiers())
	for i := range l.tiers {
		var err error
		if l.tiers[i], err = d.newTier(l, source.Tier(i)); err != nil {
			return err
		}
	}
	shareShedder(l.tiers)
	return nil
}

func (d *Decider) newTier(l *limit, terms policy.Tier) (t tier, err error) {
	if t.Tier = terms; terms.OnPartition == 0 {
		t.OnPartition = d.onPartition
	}
	if terms.Unlimited {
		return t, nil
	}
	spec := engine.LimitSpec{Name: l.name, Rule: terms.Rule, Strict: l.Strict()}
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
func (d *Decider) Policy() *policy.Compiled { return d.policy }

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

func (d *Decider) limitNamed(name string) (*limit, error) {
	if l := d.find(name); l != nil {
		return l, nil
	}
	// The name is not echoed, in case a token was passed in its place.
	names := make([]string, min(len(d.limits), 8))
	for i := range names {
		names[i] = d.limits[i].name
	}
	return nil, fmt.Errorf("%w: the policy's limits include %q", ErrUnknownLimit, names)
}

func (l *limit) concurrent() bool { return l.Algorithm() == bucket.Concurrency }

// key returns the counter of a subject under the limit. Each of the two digests
// in it is a SHA-256, so no one can steer a key into another's.
func (l *limit) key(s *Subject) engine.Key { return xor(s.Digest, l.salts[s.Kind]) }

// derived returns a further counter that belongs to a key, for a purpose that
// label tells from all others.
func derived(key engine.Key, label ...byte) engine.Key {
	var buf [32]byte
	sum := sha256.Sum256(append(append(buf[:0], key[:]...), label...))
	return engine.Key(sum[:])
}

func xor(a, b engine.Key) engine.Key {
	le := binary.LittleEndian
	le.PutUint64(a[:8], le.Uint64(a[:8])^le.Uint64(b[:8]))
	le.PutUint64(a[8:], le.Uint64(a[8:])^le.Uint64(b[8:]))
	return a
}
