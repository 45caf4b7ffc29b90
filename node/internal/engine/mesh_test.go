package engine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	meshEpoch = 1_800_000_000 * int64(time.Second)
	meshHold  = time.Millisecond
)

// mesh is a few ready engines on one clock, whose messages move only when the test
// moves them. It is safe for concurrent use.
type mesh struct {
	engines []*Engine
	maxHold time.Duration // or 0 for meshHold
	clock   atomic.Int64
	changed atomic.Int64

	mu     sync.Mutex
	queue  []mail
	cut    bool
	record func(msg []byte)
}

type mail struct {
	to  store.ID
	msg []byte
}

func (p mail) kind() wire.Kind { return wire.Kind(p.msg[1]) }

func newMesh(n int) *mesh { return newZonedMesh(make([]string, n)...) }

func idOf(i int) store.ID { return wire.FirstID + store.ID(i) }

// newZonedMesh has one member for each zone given.
func newZonedMesh(zones ...string) *mesh {
	m := new(mesh)
	m.clock.Store(1)
	for _, zone := range zones {
		m.add(zone).SetReady(1)
	}
	m.deliver()
	return m
}

// add starts a member that is not ready.
func (m *mesh) add(zone string) *Engine {
	e := New(Config{
		ID: idOf(len(m.engines)), SyncInterval: store.TendInterval, MaxHold: cmp.Or(m.maxHold, meshHold), StrictHold: time.Second,
		MaxKeys: 100_000, OwnZone: zone,
		Send: m.send, Wake: func() {}, Changed: func() { m.changed.Add(1) }, Zone: time.LoadLocation,
	}, m.now(), meshEpoch+m.now()-1)
	m.engines = append(m.engines, e)
	last := len(m.engines) - 1
	for i := range last {
		m.engines[i].Joined(m.now(), idOf(last))
		e.Joined(m.now(), idOf(i))
	}
	return e
}

// asker returns a member that is not the home of key 0.
func (m *mesh) asker(t testing.TB) int {
	twin := newMesh(len(m.engines))
	twin.run(3 * time.Second) // or the home would wait too, for its roll call
	if _, hold := twin.begin(t, 0, hourly(1), 1); hold == nil {
		return 1
	}
	return 0
}

func (m *mesh) now() int64 { return m.clock.Load() }

func (m *mesh) send(to store.ID, msg []byte, reliable bool) {
	if !reliable && len(msg) > wire.MaxPacket {
		return // as the transport does
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.record != nil {
		m.record(bytes.Clone(msg))
	}
	if !m.cut && to-wire.FirstID < store.ID(len(m.engines)) {
		m.queue = append(m.queue, mail{to, bytes.Clone(msg)})
	}
}

// deliver moves messages until none is left.
func (m *mesh) deliver() {
	for more := true; more; {
		for _, e := range m.engines {
			e.Flush(m.now())
		}
		more = m.pass()
	}
}

// pass moves the messages that have been sent so far, and reports whether there were any.
func (m *mesh) pass() bool {
	queue := m.holdBack()
	for _, p := range queue {
		m.engines[p.to-wire.FirstID].Receive(m.now(), p.msg)
	}
	return len(queue) > 0
}

// holdBack takes the messages that are on their way out of the network.
func (m *mesh) holdBack() (held []mail) {
	m.mu.Lock()
	defer m.mu.Unlock()
	held, m.queue = m.queue, nil
	return held
}

// await moves messages and time until a member holds no check.
func (m *mesh) await(i int) {
	for m.deliver(); m.engines[i].Admission.Waits().Waiting > 0; m.deliver() {
		m.clock.Add(int64(100 * time.Microsecond))
	}
}

func (m *mesh) run(d time.Duration) {
	for ; d > 0; d -= store.TendInterval {
		now := m.clock.Add(int64(min(d, store.TendInterval)))
		for _, e := range m.engines {
			e.Sync(now)
			e.Tend(now, meshEpoch+now-1)
		}
		m.deliver()
	}
}

func numbered[N int | int64](n N) (key store.Key) {
	binary.LittleEndian.PutUint64(key[:], uint64(n))
	return key
}

func hourly(amount int64) store.LimitSpec {
	return store.LimitSpec{Name: "api", Rule: bucket.Rule{Amount: amount, Window: time.Hour}}
}

func mustLimit(t testing.TB, e *Engine, spec store.LimitSpec) *store.Limit {
	l, err := e.Limit(spec)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// begin starts a check of key 0, and returns its hold if it has to wait.
func (m *mesh) begin(t testing.TB, i int, spec store.LimitSpec, cost int64) ([]store.Charge, *admit.Hold) {
	charges := []store.Charge{{Limit: mustLimit(t, m.engines[i], spec), Cost: cost}}
	return charges, m.engines[i].Admission.Check(m.now(), charges)
}

func (m *mesh) allow(t testing.TB, i int, spec store.LimitSpec, cost int64) bool {
	charges, hold := m.begin(t, i, spec, cost)
	if hold != nil {
		m.await(i)
		charges = hold.Charges
	}
	return store.Admitted(charges)
}

func (m *mesh) wantUsage(t *testing.T, spec store.LimitSpec, key store.Key, want int64) {
	t.Helper()
	var got []int64
	for _, e := range m.engines {
		used, _ := e.Usage(m.now(), mustLimit(t, e, spec), key)
		got = append(got, used)
	}
	if slices.Min(got) != want || slices.Max(got) != want {
		t.Errorf("usage is %v, want %d on each", got, want)
	}
}
