package engine

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func TestBadMessagesAreCountedAndChangeNothing(t *testing.T) {
	const sent = 10 * int64(time.Second)
	spec := hourly(100)
	sync := func(change func(*wire.Message, *wire.Record)) []byte {
		l := mustLimit(t, newMesh(1).engines[0], spec)
		shape := l.Shape
		msg := wire.Message{Kind: wire.Sync, From: wire.FirstID + 1, Sent: sent, Seq: 1, Head: 1}
		rec := wire.Record{Shape: &shape, Cells: []wire.Cell{{Slice: l.Slice(meshEpoch), Replica: msg.From, Count: 5}}}
		change(&msg, &rec)
		var w wire.Writer
		w.Reset(msg.From)
		w.Add(&rec, wire.MaxPayload)
		msg.Payload = w.Bytes()
		return new(wire.Codec).Append(nil, &msg)
	}
	good := sync(func(*wire.Message, *wire.Record) {})
	for _, c := range []struct {
		name string
		msg  []byte
		want store.Drop
	}{
		{"empty", nil, store.DropMalformed},
		{"cut short", good[:len(good)-1], store.DropMalformed},
		{"too long", append(bytes.Clone(good), make([]byte, 2*wire.MaxPacket)...), store.DropOversized},
		{"next version", append([]byte{wire.Version + 1}, good[1:]...), store.DropNewer},
		{"next algorithm", sync(func(_ *wire.Message, r *wire.Record) { r.Shape.Algorithm = 99 }), store.DropNewer},
		{"no window", sync(func(_ *wire.Message, r *wire.Record) { r.Shape.Window = 0 }), store.DropMalformed},
		{"unknown zone", sync(func(_ *wire.Message, r *wire.Record) { r.Shape.Zone = "No/Where" }), store.DropMalformed},
		{"future", sync(func(_ *wire.Message, r *wire.Record) { r.Cells[0].Slice += 2 }), store.DropFuture},
		{"stranger", sync(func(m *wire.Message, _ *wire.Record) { m.From = 99 }), store.DropStranger},
		{"old", sync(func(m *wire.Message, _ *wire.Record) { m.Sent = 1 }), store.DropStale},
		{"good", good, store.DropReasons},
	} {
		m := newMesh(2)
		m.run(time.Duration(sent))
		e := m.engines[0]
		e.Receive(m.now(), c.msg)
		var want [store.DropReasons]uint64
		wantUsed := int64(5)
		if c.want < store.DropReasons {
			want[c.want], wantUsed = 1, 0
		}
		used, _ := e.Usage(m.now(), mustLimit(t, e, spec), store.Key{})
		if got := e.Stats(m.now()).Drops; got != want || used != wantUsed {
			t.Errorf("%s: drops %v and usage %d, want %v and %d", c.name, got, used, want, wantUsed)
		}
	}
}

func TestDocumentsConvergeAndExpire(t *testing.T) {
	m := newMesh(3)
	put := func(i int, name, value string, life time.Duration) {
		var expires int64
		if life > 0 {
			expires = m.engines[i].Time(m.now()) + int64(life)
		}
		if err := m.engines[i].Put(m.now(), name, []byte(value), expires); err != nil {
			t.Fatal(err)
		}
	}
	want := func(want map[string]string) {
		t.Helper()
		for i, e := range m.engines {
			got := make(map[string]string)
			for _, d := range e.Documents() {
				got[d.Name] = string(d.Value)
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("member %d has %v, want %v", i, got, want)
			}
		}
	}
	m.cut = true
	put(2, "policy", "earlier", 0)
	put(1, "block", "on", 20*time.Second)
	m.run(time.Second)
	put(0, "policy", "later", 0)
	m.cut = false
	m.run(3 * time.Second)
	want(map[string]string{"policy": "later", "block": "on"})

	// A deletion outlives what it deletes.
	changed := m.changed.Load()
	put(2, "block", "", time.Second)
	m.run(10 * time.Second)
	want(map[string]string{"policy": "later", "block": ""})
	if got := m.changed.Load() - changed; got != 2 {
		t.Errorf("%d members were told of the change, want 2", got)
	}
	m.run(10 * time.Second)
	want(map[string]string{"policy": "later"})

	if err := m.engines[0].Put(m.now(), "huge", make([]byte, wire.MaxMessage), 0); !errors.Is(err, gossip.ErrDocumentsFull) {
		t.Errorf("a document with no room: %v", err)
	}
}

// everyKind makes two members send each other every kind of message.
func everyKind(t testing.TB, m *mesh) {
	m.engines[0].Call(m.now(), wire.TopicPlans, []byte("x"), idOf(1))
	m.deliver()
	for algorithm := range bucket.Concurrency + 1 {
		spec := hourly(100)
		spec.Rule.Algorithm = algorithm
		m.allow(t, 0, spec, 1)
		m.allow(t, 1, spec, 60)
	}
	zoned := newZonedMesh("a", "b", "b")
	zoned.record = m.record
	zoned.spend(t, 0, 4, hourlyByKey)
	zoned.run(store.TendInterval)
	m.spend(t, 0, 4, hourlyByKey)
	m.cut = true
	m.run(store.TendInterval)
	m.cut = false
	m.run(3 * time.Second)
	m.engines[1].Reset(m.now(), store.Key{})
	if err := m.engines[1].Put(m.now(), "policy", []byte("text"), 0); err != nil {
		t.Fatal(err)
	}
	m.add("")
	m.run(3 * time.Second)
	m.engines[1].Leave(m.now())
	m.deliver()
}

// Whatever a member sends, the receiver must go on deciding.
func FuzzReceive(f *testing.F) {
	const retiredKinds = 4
	m, kinds := newMesh(2), make(map[byte]int)
	m.record = func(msg []byte) {
		if kinds[msg[1]]++; kinds[msg[1]] <= 6 {
			f.Add(msg, msg)
		}
	}
	if everyKind(f, m); len(kinds) != int(wire.Admit)-retiredKinds {
		f.Fatalf("the seeds have only these kinds: %v", kinds)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		m := newZonedMesh("a", "b", "b")
		for _, msg := range [][]byte{first, second} {
			for i, e := range m.engines {
				for algorithm := range bucket.Concurrency + 1 {
					spec := hourly(100)
					spec.Rule.Algorithm = algorithm
					m.begin(t, i, spec, 60)
				}
				e.Flush(m.now())
				e.Receive(m.now(), msg)
			}
			m.run(2 * store.TendInterval)
		}
		for _, e := range m.engines {
			if err := e.WriteSnapshot(m.now(), new(bytes.Buffer)); err != nil || e.Admission.Waits().Waiting != 0 {
				t.Errorf("snapshot: %v; %d checks still wait", err, e.Admission.Waits().Waiting)
			}
			charges := []store.Charge{{Limit: mustLimit(t, e, hourly(math.MaxInt64)), Key: numbered(int64(0x5eed5eed5eed)), Cost: 1}}
			if e.Admission.Check(m.now(), charges) != nil || !store.Admitted(charges) {
				t.Errorf("another key got %+v", charges[0].Verdict)
			}
		}
	})
}

func TestARuleFromALaterReleaseSpoilsOnlyItsOwnKeys(t *testing.T) {
	m := newMesh(2)
	m.run(time.Second)
	e := m.engines[0]
	l := mustLimit(t, e, hourly(100))
	later, from := l.Shape, idOf(1)
	later.Algorithm = 99
	cells := []wire.Cell{{Slice: l.Slice(meshEpoch), Replica: from, Count: 7}}
	var w wire.Writer
	w.Reset(from)
	w.Add(&wire.Record{Key: store.Key{1}, Shape: &later, Cells: cells}, wire.MaxPayload)
	w.Add(&wire.Record{Key: store.Key{2}, Shape: &l.Shape, Cells: cells}, wire.MaxPayload)
	e.Receive(m.now(), new(wire.Codec).Append(nil, &wire.Message{Kind: wire.Sync, From: from, Sent: m.now(), Seq: 1, Head: 1, Payload: w.Bytes()}))
	if used, _ := e.Usage(m.now(), l, store.Key{2}); used != 7 || e.Stats(m.now()).Drops[store.DropNewer] != 1 {
		t.Errorf("usage %d, drops %v", used, e.Stats(m.now()).Drops)
	}
}

// A member may put any number in a statement or a ruling. Its receiver must still say
// only what can be read, end every check, and have no work that is always due.
func TestExtremeStatementsAndRulings(t *testing.T) {
	for seed := range uint64(40) {
		m, r := newMesh(3), rand.New(rand.NewPCG(seed, 0))
		n := func() int64 {
			return []int64{0, 0, 1, 2, r.Int64N(50), m.now(), math.MaxInt64 - 1, math.MaxInt64}[r.IntN(8)]
		}
		spec := hourly(100)
		spec.Rule.Algorithm, spec.Strict = bucket.Algorithm(r.IntN(int(bucket.Concurrency)+1)), r.IntN(4) == 0
		for range 100 {
			i := r.IntN(3)
			e, from := m.engines[i], idOf((i+1+r.IntN(2))%3)
			m.begin(t, i, spec, 1+r.Int64N(10))
			rec := wire.Record{Shape: &mustLimit(t, e, spec).Shape}
			if r.IntN(2) == 0 {
				rec.Statement = &wire.Statement{Number: n(), Spent: n(), Want: n(), Ceiling: n(), RollCall: n()}
			} else {
				rec.Ruling = &wire.Ruling{
					Number: n(), Spent: n(), Ceiling: n(), Granted: n(), Used: 3, Ahead: n(), Turn: n(), Share: n(), RollCall: n(),
				}
			}
			var w wire.Writer
			w.Reset(from)
			w.Add(&rec, wire.MaxPayload)
			now := m.clock.Add(r.Int64N(int64(500 * time.Microsecond)))
			e.Receive(now, new(wire.Codec).Append(nil, &wire.Message{Kind: wire.Admit, From: from, Sent: now, Echo: n(), Payload: w.Bytes()}))
			m.pass()
			if next := e.Flush(now); next <= now {
				t.Fatalf("seed %d: after a flush at %d, work is due at %d", seed, now, next)
			}
		}
		m.run(2 * time.Second)
		for _, e := range m.engines {
			if bad := e.Stats(m.now()).Drops[store.DropMalformed]; bad != 0 || e.Admission.Waits().Waiting != 0 {
				t.Errorf("seed %d: %d messages could not be read, and %d checks still wait", seed, bad, e.Admission.Waits().Waiting)
			}
		}
	}
}
