package sim

import (
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// member is one run of one node. It drives its engine as package node does.
type member struct {
	*Cluster
	number  int
	id      uint64
	born    int64
	dead    bool
	engine  *engine.Engine
	decider *decide.Decider
	flushAt int64 // when the next Flush is due, by the member's clock
	waiting []*check
	spare   *check
}

func (c *Cluster) newMember(number int) (*member, error) {
	cfg := &c.cfg
	m := &member{Cluster: c, number: number, id: max(wire.FirstID, c.rand.Uint64()), born: c.now, flushAt: math.MaxInt64}
	m.engine = engine.New(engine.Config{
		ID: m.id, SyncInterval: cfg.SyncInterval, MaxHold: cfg.MaxHold, StrictHold: cfg.StrictHold,
		MaxKeys: cfg.MaxKeys, ClusterSize: cfg.ClusterSize, Zone: time.LoadLocation,
		Send:    func(to uint64, msg []byte, reliable bool) { c.send(m, to, msg, reliable) },
		Wake:    func() { m.flushBy(m.now()) },
		Changed: func() {},
	}, m.now(), m.wall())
	var err error
	m.decider, err = decide.New(decide.Config{Engine: m.engine, Policy: c.policy, OnPartition: cfg.OnPartition})
	if err != nil {
		return nil, err
	}
	c.byID[m.id] = m
	m.every(cfg.SyncInterval, func() { m.engine.Sync(m.now()) })
	m.every(engine.TendInterval, func() { m.engine.Tend(m.now(), m.wall()) })
	return m, nil
}

// now is the member's monotonic clock.
func (m *member) now() int64 { return m.Cluster.now - m.born + 1 }

func (m *member) busy() bool { return !m.dead && !m.engine.Idle() }

func (m *member) wall() int64 { return m.Cluster.now }

// after does some work on the member, if it still runs then.
func (m *member) after(d time.Duration, work func()) {
	m.After(d, func() {
		if !m.dead {
			work()
			m.collect()
		}
	})
}

func (m *member) every(interval time.Duration, work func()) {
	m.tickers++
	var tick func()
	tick = func() {
		work()
		m.after(interval, tick)
	}
	m.after(time.Duration(m.rand.Int64N(int64(interval))), tick)
}

func (m *member) flushBy(at int64) {
	if at >= m.flushAt {
		return
	}
	m.flushAt = at
	m.after(time.Duration(at-m.now()), func() {
		if m.flushAt == at {
			m.flushAt = math.MaxInt64
			m.flushBy(m.engine.Flush(m.now()))
		}
	})
}
