package engine

import (
	"fmt"
	"hash/fnv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Key identifies a counter, given its limit's slices.
type Key = wire.Key

// LimitSpec describes a Limit.
type LimitSpec struct {
	Name string
	Rule bucket.Rule
	// Known says that strangers cannot make up keys under this limit. Such keys
	// may use the room in the table that is kept from the others.
	Known bool
	// Strict allows no share: every admission has its home's verdict.
	Strict bool
}

// Limit is a rule as the engine holds it. It never changes.
type Limit = table.Limit

// maxLimits bounds the caches of shapes and of names. Overrides and policy
// changes keep making new ones.
const maxLimits = 1 << 14

type limits struct {
	mu      sync.RWMutex
	byShape map[wire.Shape]*Limit
	byGroup map[uint64]*atomic.Int64
}

// Limit returns the limit for a spec, or why its rule is not valid.
func (e *Engine) Limit(spec LimitSpec) (*Limit, error) {
	name := fnv.New64a()
	_, _ = name.Write([]byte(spec.Name)) // a hash cannot fail
	return e.limits.add(spec.shape(name.Sum64()), spec.Rule)
}

func (spec *LimitSpec) shape(group uint64) wire.Shape {
	r := &spec.Rule
	shape := wire.Shape{
		Group: group, Algorithm: int64(r.Algorithm), Amount: r.Amount, Window: r.Window.Milliseconds(),
		Burst: r.Burst, CalendarMonth: r.CalendarMonth, Known: spec.Known, Strict: spec.Strict, Anchor: int64(r.Anchor),
	}
	if r.Location != nil && r.Location.String() != time.UTC.String() {
		shape.Zone = r.Location.String()
	}
	return shape
}

// LimitFor is Limit for a rule that may be one key's own. The key's entry has it from
// the last check or merge, so any number of such rules need no cache and share no lock.
func (e *Engine) LimitFor(key *Key, spec *LimitSpec) (*Limit, error) {
	var found *Limit
	sh, _ := e.table.Lock(key)
	sh.Each(key, func(en *table.Entry) {
		if l := en.Limit; l.Shape == spec.shape(l.Shape.Group) {
			found = l
		}
	})
	sh.Unlock()
	if found != nil {
		return found, nil
	}
	return e.Limit(*spec)
}

// LastLimit returns a limit under which a key has been counted, or nil.
func (e *Engine) LastLimit(key *Key) (l *Limit) {
	sh, _ := e.table.Lock(key)
	defer sh.Unlock()
	sh.Each(key, func(en *table.Entry) { l = en.Limit })
	return l
}

// limitOf returns the limit that a peer has described.
func (e *Engine) limitOf(shape *wire.Shape) (*Limit, error) {
	e.limits.mu.RLock()
	l := e.limits.byShape[*shape]
	e.limits.mu.RUnlock()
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
		if r.Location, err = e.cfg.Zone(shape.Zone); err != nil {
			return nil, err
		}
	}
	return e.limits.add(*shape, r)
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
	both.limit = Limit{Meter: &both.meter, Shape: shape, Keys: ls.byGroup[shape.Group]}
	l := &both.limit
	ls.byShape[shape] = l
	return l, nil
}
