package engine_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/statedir"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

var writeSnapshot = flag.Bool("write-snapshot", false, "write the golden snapshot; only ever for a new format")

const (
	latestVersion = 2
	// snapshotAt is 2026-01-15T12:00:00Z.
	snapshotAt = 1768478400 * int64(time.Second)
)

func snapshotEngine(id store.ID, wall int64) *engine.Engine {
	e := engine.New(engine.Config{
		ID: id, SyncInterval: 200 * time.Millisecond, MaxHold: time.Millisecond, StrictHold: time.Second, MaxKeys: 1000,
		Send: func(store.ID, []byte, bool) {}, Wake: func() {}, Changed: func() {}, Zone: time.LoadLocation,
	}, 1, wall)
	e.SetReady(1)
	return e
}

// stored is one key of the golden snapshot.
type stored struct {
	name string
	rule bucket.Rule
	// The first charge is made three days before the snapshot, and the second at
	// its time. Drips are charges of 1 between them, and refund is what is given
	// back of the second.
	early, drips, late, refund int64
	used                       int64
}

func storedKeys(t testing.TB) []stored {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	rule := func(a bucket.Algorithm, amount int64, window time.Duration) bucket.Rule {
		return bucket.Rule{Algorithm: a, Amount: amount, Window: window}
	}
	month := bucket.Rule{Algorithm: bucket.FixedWindow, Amount: 100_000, Window: bucket.Month, CalendarMonth: true, Location: berlin}
	// The bucket drains 72 in three days. Its drips push its first charge into a checkpoint.
	slow := bucket.Rule{Algorithm: bucket.TokenBucket, Amount: 1, Window: time.Hour, Burst: 500}
	return []stored{
		{name: "sliding", rule: rule(bucket.SlidingWindow, 100, time.Minute), late: 11, used: 11},
		{name: "log", rule: rule(bucket.SlidingLog, 100, time.Minute), late: 12, used: 12},
		{name: "fixed", rule: rule(bucket.FixedWindow, 100, time.Hour), early: 50, late: 13, used: 13},
		{name: "tokens", rule: rule(bucket.TokenBucket, 100, time.Minute), late: 14, used: 14},
		{name: "leaky", rule: rule(bucket.LeakyBucket, 100, time.Minute), late: 15, used: 15},
		{name: "slots", rule: rule(bucket.Concurrency, 8, 6*time.Second), late: 3, used: 3},
		{name: "refunded", rule: rule(bucket.SlidingWindow, 100, time.Minute), late: 40, refund: 23, used: 17},
		{name: "sealed", rule: month, early: 70_000, late: 18, used: 70_018},
		{name: "checkpoint", rule: slow, early: 400, drips: 64, late: 19, used: 411},
	}
}

func (s *stored) in(t testing.TB, e *engine.Engine) (*store.Limit, store.Key) {
	l, err := e.Limit(store.LimitSpec{Name: s.name, Rule: s.rule})
	if err != nil {
		t.Fatal(err)
	}
	var key store.Key
	copy(key[:], s.name)
	return l, key
}

// recordSnapshot plays the story of storedKeys, and returns its framed snapshot.
func recordSnapshot(t testing.TB) []byte {
	const days = int64(3 * bucket.Day)
	e := snapshotEngine(0x1111, snapshotAt-days)
	charge := func(now int64, s *stored, cost int64) store.Receipt {
		l, key := s.in(t, e)
		charges := []store.Charge{{Limit: l, Key: key, Cost: cost}}
		if e.Admission.Check(now, charges) != nil || !store.Admitted(charges) {
			t.Fatalf("%s was not admitted", s.name)
		}
		return charges[0].Receipt()
	}
	keys := storedKeys(t)
	for _, s := range keys {
		charge(1, &s, s.early)
	}
	for _, s := range keys {
		for i := range s.drips {
			charge((i+1)*int64(time.Hour), &s, 1)
		}
	}
	now := 1 + days
	e.Sync(now)
	for range 64 { // two sweeps, which seal old slices and fold them into checkpoints
		e.Tend(now, snapshotAt)
	}
	for _, s := range keys {
		receipt := charge(now, &s, s.late)
		e.Admission.Settle(now, &receipt, s.late-s.refund)
	}
	e.Sync(now)
	if err := e.Put(now, "note", []byte("kept by every member"), 0); err != nil {
		t.Fatal(err)
	}
	var framed bytes.Buffer
	if err := statedir.WriteFrame(&framed, func(w io.Writer) error { return e.WriteSnapshot(now, w) }); err != nil {
		t.Fatal(err)
	}
	return framed.Bytes()
}

func unframe(t testing.TB, framed []byte) (payload []byte) {
	err := statedir.ReadFrame(bytes.NewReader(framed), int64(len(framed)), func(r io.Reader) (err error) {
		payload, err = io.ReadAll(r)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func goldenPath(version int) string {
	return fmt.Sprintf("../../../testdata/snapshots/v%d/snapshot", version)
}

func goldenPayload(t testing.TB) []byte { return goldenOf(t, 1) }

func goldenOf(t testing.TB, version int) []byte {
	framed, err := os.ReadFile(goldenPath(version))
	if err != nil {
		t.Fatal(err)
	}
	return unframe(t, framed)
}

func wantStoredUsage(t *testing.T, wall int64, payloads ...[]byte) {
	t.Helper()
	e := snapshotEngine(0x2222, wall)
	for _, payload := range payloads {
		if err := e.ReadSnapshot(1, bytes.NewReader(payload)); err != nil {
			t.Fatal(err)
		}
	}
	for _, s := range storedKeys(t) {
		l, key := s.in(t, e)
		if used, _ := e.Usage(1, l, key); used != s.used {
			t.Errorf("%s: %d used, want %d", s.name, used, s.used)
		}
	}
	if docs := e.Documents(); len(docs) != 1 || docs[0].Name != "note" || string(docs[0].Value) != "kept by every member" {
		t.Errorf("documents: %+v", docs)
	}
}

// Every later release must read these files to the same usage.
func TestGoldenSnapshot(t *testing.T) {
	if *writeSnapshot {
		if err := os.WriteFile(goldenPath(latestVersion), recordSnapshot(t), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for version := 1; version <= latestVersion; version++ {
		wantStoredUsage(t, snapshotAt, goldenOf(t, version))
	}
}

// Version 1 sealed a slice as its charges less its refunds.
func TestAStaleSnapshotOfVersion1TakesNothingOffALaterOne(t *testing.T) {
	e := snapshotEngine(0x2222, snapshotAt)
	l, key := (&stored{name: "spend", rule: bucket.Rule{Amount: 9000, Window: bucket.Month}}).in(t, e)
	slice := l.Slice(snapshotAt) - 2
	stale := []wire.Cell{{Slice: slice, Replica: 0x1111, Count: 600}, {Slice: slice, Replica: 0x1111, Refunds: true, Count: 500}}
	later := []wire.Cell{{Slice: slice, Replica: uint64(crdt.Sealed), Count: 500}}
	for i, cells := range [][]wire.Cell{stale, later} {
		var w wire.Writer
		w.Reset(0x1111)
		w.Add(&wire.Record{Key: key, Shape: &l.Shape, Cells: cells}, wire.MaxPayload)
		chunk := new(wire.Codec).Append(nil, &wire.Message{Kind: wire.Chunk, From: 0x1111, Payload: w.Bytes()})
		payload := append(binary.BigEndian.AppendUint32(nil, uint32(len(chunk))), chunk...)
		if err := e.ReadSnapshot(1, bytes.NewReader(payload)); err != nil {
			t.Fatal(err)
		}
		if used, _ := e.Usage(1, l, key); used != []int64{100, 500}[i] {
			t.Errorf("%d used after %d snapshots", used, i+1)
		}
	}
}

func TestGoldenSnapshotHasEveryKindOfCount(t *testing.T) {
	var checkpoint, refund, sealed bool
	for rest := goldenPayload(t); len(rest) > 0; {
		end := 4 + binary.BigEndian.Uint32(rest)
		var m wire.Message
		if err := new(wire.Codec).Decode(&m, rest[4:end]); err != nil {
			t.Fatal(err)
		}
		records, err := new(wire.Reader).Records(m.Payload, m.From)
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range records {
			checkpoint = checkpoint || r.Carry > 0
			for _, c := range r.Cells {
				refund, sealed = refund || c.Refunds, sealed || c.Replica < wire.FirstID
			}
		}
		rest = rest[end:]
	}
	if !checkpoint || !refund || !sealed {
		t.Errorf("a checkpoint: %v; a refund: %v; a sealed slice: %v", checkpoint, refund, sealed)
	}
}

func TestSnapshotRoundTrip(t *testing.T) {
	wantStoredUsage(t, snapshotAt, unframe(t, recordSnapshot(t)))
}

func TestSnapshotReadTwiceCountsOnce(t *testing.T) {
	wantStoredUsage(t, snapshotAt, goldenPayload(t), goldenPayload(t))
}

func TestSnapshotOutlivesAClockSetBack(t *testing.T) {
	wantStoredUsage(t, snapshotAt-int64(bucket.Month), goldenPayload(t))
}

func TestSnapshotCutAnywhereIsAnError(t *testing.T) {
	payload, e := goldenPayload(t), snapshotEngine(0x2222, snapshotAt)
	for size := range payload {
		if e.ReadSnapshot(1, bytes.NewReader(payload[:size])) == nil {
			t.Fatalf("the first %d of %d bytes were taken for a snapshot", size, len(payload))
		}
	}
}

// Whatever was merged, the engine must go on deciding, and write a snapshot that it can read.
func FuzzReadSnapshot(f *testing.F) {
	f.Add(goldenPayload(f))
	f.Add(slices.Repeat([]byte{0xff}, 8))
	keys := storedKeys(f)
	f.Fuzz(func(t *testing.T, payload []byte) {
		e := snapshotEngine(0x2222, snapshotAt)
		_ = e.ReadSnapshot(1, bytes.NewReader(payload))
		for _, s := range keys {
			l, key := s.in(t, e)
			if used, _ := e.Usage(1, l, key); used < 0 {
				t.Fatalf("%s: %d used", s.name, used)
			}
			e.Admission.Check(1, []store.Charge{{Limit: l, Key: key, Cost: 1}})
		}
		for range 32 {
			e.Tend(2, snapshotAt)
		}
		var again bytes.Buffer
		if err := e.WriteSnapshot(3, &again); err != nil {
			t.Fatal(err)
		}
		if err := snapshotEngine(0x3333, snapshotAt).ReadSnapshot(1, &again); err != nil {
			t.Fatalf("the engine cannot read its own snapshot: %v", err)
		}
	})
}
