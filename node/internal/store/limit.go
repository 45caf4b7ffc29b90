package store

import (
	"fmt"
	"hash/fnv"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// LimitSpec describes a Limit.
type LimitSpec struct {
	Name string
	Rule bucket.Rule
	// Known says that strangers cannot make up keys under this limit. Such keys
	// may use the room in the table that is kept from the others.
	Known bool
	// Strict allows no share: every admission has its home's verdict.
	Strict bool
	// Apart says that the key's usage is counted under another window as well. An entry under
	// such a limit neither inherits from that one nor passes it anything.
	Apart bool
	// Label says where the rule came from. It travels with the rule, and only package check reads it.
	Label int64
}

// Limit is a rule as the store holds it. It never changes.
type Limit struct {
	*bucket.Meter
	Shape wire.Shape

	keys   *atomic.Int64 // counts the entries under the limit's name; limits of one name share it
	sweeps uint8         // how many outlast its window, up to half an hour
}

// lasts reports whether the limit's keys must outlast the cluster.
func (l *Limit) lasts() bool { return l.Shape.Amount == registerAmount || l.Rule().Budget() }

// HasBudgets reports whether a policy, a request or a peer has ever brought a budget.
func (s *Store) HasBudgets() bool { return s.limits.budgets.Load() }

// maxLimits bounds the caches of shapes and of names. Overrides and policy
// changes keep making new ones.
const maxLimits = 1 << 14

type limits struct {
	mu      sync.RWMutex
	byShape map[wire.Shape]*Limit
	byGroup map[uint64]*atomic.Int64
	budgets atomic.Bool
}

// Limit returns the limit for a spec, or why its rule is not valid.
func (s *Store) Limit(spec LimitSpec) (*Limit, error) {
	return s.limits.add(spec.shape(), spec.Rule)
}

// group is the same for all entries of a key that follow each other's usage.
func (spec *LimitSpec) group() uint64 {
	name := fnv.New64a()
	_, _ = name.Write([]byte(spec.Name)) // a hash cannot fail
	if spec.Apart {
		return ^name.Sum64()
	}
	return name.Sum64()
}

func (spec *LimitSpec) shape() wire.Shape {
	r := &spec.Rule
	shape := wire.Shape{
		Group: spec.group(), Algorithm: int64(r.Algorithm), Amount: r.Amount, Window: r.Window.Milliseconds(),
		Burst: r.Burst, CalendarMonth: r.CalendarMonth, Known: spec.Known, Strict: spec.Strict, Anchor: int64(r.Anchor),
		Label: spec.Label,
	}
	if r.Location != nil && r.Location.String() != time.UTC.String() {
		shape.Zone = r.Location.String()
	}
	return shape
}

// maxWindows caps the windows of one key. Each has an entry, which every check of the key passes.
const maxWindows = 16

// LimitFor is Limit for a rule that may be one key's own. The key's entry has it from
// the last check or merge, so any number of such rules need no cache and share no lock.
func (s *Store) LimitFor(key *Key, spec *LimitSpec) (*Limit, error) {
	var found *Limit
	windows, familiar := 0, false
	shape := spec.shape()
	sh, _ := s.lock(key)
	sh.each(key, func(en *Entry) {
		if l := en.limit; l.Shape == shape {
			found = l
		}
		windows++
		familiar = familiar || en.limit.Shape.Window == shape.Window
	})
	sh.Unlock()
	if found != nil {
		return found, nil
	}
	if windows >= maxWindows && !familiar {
		return nil, fmt.Errorf("the key is already counted under %d windows: vary the amount, and keep the window", maxWindows)
	}
	return s.Limit(*spec)
}

// LastLimit returns a limit under which a key has been counted, or nil.
func (s *Store) LastLimit(key *Key) (l *Limit) {
	sh, _ := s.lock(key)
	defer sh.Unlock()
	sh.each(key, func(en *Entry) { l = en.limit })
	return l
}

// Latest returns the limit under which a key was last counted, on any member, among those
// that have a spec's Name and Apart. It returns nil if there is none.
func (s *Store) Latest(key *Key, like LimitSpec) *Limit {
	sh, _ := s.lock(key)
	defer sh.Unlock()
	if en := sh.latest(key, like.group()); en != nil {
		return en.limit
	}
	return nil
}

// LimitOf returns the limit that a peer has described.
func (s *Store) LimitOf(shape *wire.Shape) (*Limit, error) {
	s.limits.mu.RLock()
	l := s.limits.byShape[*shape]
	s.limits.mu.RUnlock()
	if l != nil {
		return l, nil
	}
	if shape.Algorithm > int64(bucket.Concurrency) {
		return nil, fmt.Errorf("%w: algorithm %d", wire.ErrNewer, shape.Algorithm)
	}
	if shape.Window > bucket.MaxWindow.Milliseconds() {
		return nil, wire.ErrMalformed
	}
	r := bucket.Rule{
		Algorithm: bucket.Algorithm(shape.Algorithm), Amount: shape.Amount, Burst: shape.Burst,
		Window: time.Duration(shape.Window) * time.Millisecond, CalendarMonth: shape.CalendarMonth, Anchor: int(shape.Anchor),
	}
	if shape.Zone != "" {
		var err error
		if r.Location, err = s.cfg.Zone(shape.Zone); err != nil {
			return nil, err
		}
	}
	return s.limits.add(*shape, r)
}

func (ls *limits) add(shape wire.Shape, r bucket.Rule) (*Limit, error) {
	meter, err := bucket.NewMeter(r)
	if err != nil {
		return nil, err
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byShape[shape]; l != nil {
		return l, nil
	}
	if ls.byShape == nil || len(ls.byShape) == maxLimits {
		ls.byShape = make(map[wire.Shape]*Limit)
	}
	if ls.byGroup == nil || len(ls.byGroup) == maxLimits {
		ls.byGroup = make(map[uint64]*atomic.Int64)
	}
	if ls.byGroup[shape.Group] == nil {
		ls.byGroup[shape.Group] = new(atomic.Int64)
	}
	// In one piece, since a check of a key with its own rule finds neither in the CPU's cache.
	both := &struct {
		limit Limit
		meter bucket.Meter
	}{meter: *meter}
	l := &both.limit
	l.Meter = &both.meter
	l.Shape = shape
	l.keys = ls.byGroup[shape.Group]
	l.sweeps = uint8(min(1+r.Window/sweepTime, math.MaxUint8))
	ls.byShape[shape] = l
	if r.Budget() && r.Amount != registerAmount {
		ls.budgets.Store(true)
	}
	return l, nil
}
