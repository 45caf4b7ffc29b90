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
		want Drop
	}{
		{"empty", nil, DropMalformed},
		{"cut short", good[:len(good)-1], DropMalformed},
		{"too long", append(bytes.Clone(good), make([]byte, wire.MaxPacket)...), DropOversized},
		{"next version", append([]byte{wire.Version + 1}, good[1:]...), DropNewer},
		{"next algorithm", sync(func(_ *wire.Message, r *wire.Record) { r.Shape.Algorithm = 99 }), DropNewer},
		{"no window", sync(func(_ *wire.Message, r *wire.Record) { r.Shape.Window = 0 }), DropMalformed},
		{"unknown zone", sync(func(_ *wire.Message, r *wire.Record) { r.Shape.Zone = "No/Where" }), DropMalformed},
		{"future", sync(func(_ *wire.Message, r *wire.Record) { r.Cells[0].Slice += 2 }), DropFuture},
		{"stranger", sync(func(m *wire.Message, _ *wire.Record) { m.From = 99 }), DropStranger},
		{"old", sync(func(m *wire.Message, _ *wire.Record) { m.Sent = 1 }), DropStale},
		{"good", good, DropReasons},
	} {
		m := newMesh(2)
		m.run(time.Duration(sent))
		e := m.engines[0]
		e.Receive(m.now(), c.msg)
		var want [DropReasons]uint64
		wantUsed := int64(5)
		if c.want < DropReasons {
			want[c.want], wantUsed = 1, 0
		}
		used, _ := e.Usage(m.now(), mustLimit(t, e, spec), Key{})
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

	if err := m.engines[0].Put(m.now(), "huge", make([]byte, maxDocumentBytes), 0); !errors.Is(err, ErrDocumentsFull) {
		t.Errorf("a document with no room: %v", err)
	}
}

func TestAStallIsOneRoundTrip(t *testing.T) {
	var p peer
	for i := range int64(3) {
		p.measure(10*i, 10*i+1)
	}
	for sent := int64(100); sent < 1000; sent += 10 {
		p.measure(sent, 1000)
	}
	if p.rtt != 1 {
		t.Errorf("the usual round trip is %d, want 1", p.rtt)
	}
}

// everyKind makes two members send each other every kind of message.
func everyKind(t testing.TB, m *mesh) {
	m.engines[0].Call(m.now(), wire.TopicPlans, []byte("x"), m.engines[1].cfg.ID)
	m.deliver()
	for algorithm := range bucket.Concurrency + 1 {
		spec := hourly(100)
		spec.Rule.Algorithm = algorithm
		m.allow(t, 0, spec, 1)
		m.allow(t, 1, spec, 60)
	}
	zoned := newMesh(3)
	zoned.record = m.record
	zoned.setZones("a", "b", "b")
	zoned.spend(t, 0, 4, hourlyByKey)
	zoned.run(TendInterval)
	home := m.engines[1-m.asker()]
	home.peers.list[0].vitals.Protocol = 0
	m.allow(t, 1-m.asker(), LimitSpec{Name: "login", Rule: bucket.Rule{Amount: 5, Window: time.Minute}, Strict: true}, 1)
	m.cut = true
	m.run(TendInterval)
	m.cut = false
	m.run(3 * time.Second)
	m.engines[1].Reset(m.now(), Key{})
	if err := m.engines[1].Put(m.now(), "policy", []byte("text"), 0); err != nil {
		t.Fatal(err)
	}
	m.engines[0].transfer.wanted = true
	m.run(3 * time.Second)
	m.engines[1].Leave(m.now())
	m.deliver()
}

// Whatever a member sends, the receiver must go on deciding.
func FuzzReceive(f *testing.F) {
	m, kinds := newMesh(2), make(map[byte]int)
	m.record = func(msg []byte) {
		if kinds[msg[1]]++; kinds[msg[1]] <= 6 {
			f.Add(msg, msg)
		}
	}
	if everyKind(f, m); len(kinds) != int(wire.Relayed) {
		f.Fatalf("the seeds have only these kinds: %v", kinds)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		m := newMesh(3)
		m.setZones("a", "b", "b")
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
			m.run(2 * TendInterval)
		}
		for _, e := range m.engines {
			if err := e.WriteSnapshot(m.now(), new(bytes.Buffer)); err != nil || e.Waiting() != 0 {
				t.Errorf("snapshot: %v; %d checks still wait", err, e.Waiting())
			}
			charges := []Charge{{Limit: mustLimit(t, e, hourly(math.MaxInt64)), Key: numbered(0x5eed5eed5eed), Cost: 1}}
			if e.Check(m.now(), charges) != nil || !Admitted(charges) {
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
	later, from := l.Shape, m.engines[1].cfg.ID
	later.Algorithm = 99
	cells := []wire.Cell{{Slice: l.Slice(meshEpoch), Replica: from, Count: 7}}
	var w wire.Writer
	w.Reset(from)
	w.Add(&wire.Record{Key: Key{1}, Shape: &later, Cells: cells}, wire.MaxPayload)
	w.Add(&wire.Record{Key: Key{2}, Shape: &l.Shape, Cells: cells}, wire.MaxPayload)
	e.Receive(m.now(), new(wire.Codec).Append(nil, &wire.Message{Kind: wire.Sync, From: from, Sent: m.now(), Seq: 1, Head: 1, Payload: w.Bytes()}))
	if used, _ := e.Usage(m.now(), l, Key{2}); used != 7 || e.stream.origin(from).have != 1 || e.Stats(m.now()).Drops[DropNewer] != 1 {
		t.Errorf("usage %d, stream at %d, drops %v", used, e.stream.origin(from).have, e.Stats(m.now()).Drops)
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
			e, from := m.engines[i], m.engines[(i+1+r.IntN(2))%3].cfg.ID
			m.begin(t, i, spec, 1+r.Int64N(10))
			kind, rec := wire.ToHome, wire.Record{Shape: &mustLimit(t, e, spec).Shape}
			if r.IntN(2) == 0 {
				rec.Statement = &wire.Statement{
					Checks: n(), At: n(), Spent: n(), From: n(), Counted: n(), Withheld: n(), Recall: n(), Used: n(),
					Tickets: []wire.Ticket{{Number: n(), Amount: n(), Least: n(), Ceiling: n(), Patience: n(), Joint: n()}},
				}
			} else {
				kind, rec.Ruling = wire.FromHome, &wire.Ruling{
					Kept: n(), Room: n(), Full: n(), At: n(), Spent: n(), Recall: n(), Grants: []wire.Grant{{Number: n(), Ahead: n(), Delay: n()}},
				}
			}
			var w wire.Writer
			w.Reset(from)
			w.Add(&rec, wire.MaxPayload)
			now := m.clock.Add(r.Int64N(int64(500 * time.Microsecond)))
			e.Receive(now, new(wire.Codec).Append(nil, &wire.Message{Kind: kind, From: from, Sent: now, Echo: n(), Payload: w.Bytes()}))
			m.pass()
			if next := e.Flush(now); next <= now {
				t.Fatalf("seed %d: after a flush at %d, work is due at %d", seed, now, next)
			}
		}
		m.run(2 * time.Second)
		for _, e := range m.engines {
			if bad := e.Stats(m.now()).Drops[DropMalformed]; bad != 0 || e.Waiting() != 0 {
				t.Errorf("seed %d: %d messages could not be read, and %d checks still wait", seed, bad, e.Waiting())
			}
		}
	}
}
