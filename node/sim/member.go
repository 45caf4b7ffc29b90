package sim

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"log/slog"
	"math"
	"math/rand/v2"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// maxBacklog caps what waits for a paused member.
const maxBacklog = 1 << 20

// member is one run of one node. It drives its replica as package node does.
type member struct {
	*Cluster
	number  int
	id      uint64
	born    int64
	died    int64
	dead    bool
	ready   bool
	leaving bool
	paused  bool
	backlog []func() // what came while it was paused
	views   []*view
	replica *replica.Replica
	engine  *engine.Engine // the replica's
	own     *compiled.Policy
	// ownVersion is what the node has noted in its state folder.
	ownVersion   string
	plansFailing bool  // its last lookup of a plan failed
	flushAt      int64 // when the next Flush is due, by the member's clock
	changed      bool  // settings have come, and Follow is due
	waiting      []*call
	holdsEnded   uint64 // when waiting was last looked through
	warner       replica.Warner
	spare        *call
	zoneBytes    uint64 // sent to other zones
}

func (c *Cluster) newMember(number int, own *compiled.Policy) (*member, error) {
	m := &member{Cluster: c, number: number, id: max(wire.FirstID, c.rand.Uint64()), born: c.now, own: own, flushAt: math.MaxInt64}
	cfg := replica.Config{
		Engine: engine.Config{
			ID: m.id, SyncInterval: c.cfg.SyncInterval, MaxHold: c.cfg.MaxHold, StrictHold: c.cfg.StrictHold,
			MaxKeys: c.cfg.MaxKeys, ClusterSize: c.cfg.ClusterSize, Zone: time.LoadLocation, OwnZone: c.zoneFlag(number),
			Send:    func(to uint64, msg []byte, reliable bool) { c.send(m, to, msg, reliable) },
			Wake:    func() { m.flushBy(m.now()) },
			Changed: m.followSoon,
		},
		SettingsConfig: ops.SettingsConfig{
			Own: own, Logger: c.cfg.Logger.With("node", number),
			Unsaved: func() {}, KeepOwn: func(version string) { m.ownVersion = version },
		},
	}
	cfg.Check.OnPartition = c.cfg.OnPartition
	_, _ = rand.NewChaCha8(sha256.Sum256(binary.AppendUvarint(nil, m.id))).Read(cfg.Secret[:]) // it never fails
	cfg.ReceiptTTL = node.DefaultReceiptTTL
	if c.cfg.equip != nil {
		c.cfg.equip(m, &cfg)
	}
	var err error
	m.replica, err = replica.New(cfg, m.now(), m.wall())
	if err != nil {
		return nil, err
	}
	m.engine = m.replica.Engine
	c.byID[m.id] = m
	m.every(c.cfg.SyncInterval, func() { m.engine.Sync(m.now()) })
	m.every(store.TendInterval, func() {
		m.engine.Tend(m.now(), m.wall())
		m.replica.Tick(m.now())
		if c.cfg.Logger.Enabled(context.Background(), slog.LevelWarn) {
			m.warner.Look(m.replica, m.figures())
		}
	})
	return m, nil
}

func (m *member) followSoon() {
	if m.changed {
		return
	}
	m.changed = true
	m.after(0, func() {
		m.changed = false
		m.replica.Settings.Follow(m.now())
	})
}

// now is the member's monotonic clock.
func (m *member) now() int64 {
	if m.dead {
		return m.died - m.born + 1
	}
	return m.Cluster.now - m.born + 1
}

func (m *member) busy() bool { return !m.dead && (m.paused || !m.replica.Idle()) }

func (m *member) wall() int64 { return m.Cluster.now + int64(m.skews[m.number]) }

func (m *member) setReady() {
	m.replica.SetReady(m.now())
	m.ready = true
}

// do does some work on the member, as soon as it can and if it still runs.
func (m *member) do(work func()) {
	switch {
	case m.dead:
	case m.paused:
		if len(m.backlog) < maxBacklog {
			m.backlog = append(m.backlog, work)
		}
	default:
		work()
		m.collect()
	}
}

func (m *member) after(d time.Duration, work func()) { m.After(d, func() { m.do(work) }) }

// every keeps exactly one event in the queue for as long as it is among tickers.
func (m *member) every(interval time.Duration, work func()) {
	m.tickers++
	var tick func()
	due := false // as with a ticker, one tick waits for a paused member
	run := func() {
		due = false
		work()
	}
	tick = func() {
		if m.dead {
			m.tickers--
			return
		}
		m.After(interval, tick)
		if !due {
			due = true
			m.do(run)
		}
	}
	m.After(m.between(0, interval), tick)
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

func (m *member) figures() *replica.Figures {
	return m.replica.Figures(m.now(), replica.Surroundings{HasSeeds: m.Nodes() > 1, PlansFailing: m.plansFailing})
}
