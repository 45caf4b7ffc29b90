package store

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/fields"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func serialAt(s *Store, now int64, number uint64) Serial {
	return Serial{Giver: 99, Given: s.Time(now) / int64(time.Second), Number: number}
}

// changes returns what the next sync would carry.
func changes(s *Store) (records []wire.Record) {
	s.TakeChanges(func(rec *wire.Record) { records = append(records, *rec) })
	return records
}

func wholeCopy(s *Store) (records []wire.Record) {
	var c Copier
	for cursor := int64(FirstCursor); cursor != 0; {
		var page []wire.Record
		page, cursor = c.Page(s, cursor)
		records = append(records, page...)
	}
	return records
}

func mustMerge(t *testing.T, s *Store, records []wire.Record, ahead bool) {
	t.Helper()
	if err := s.Merge(1, records, ahead); err != nil {
		t.Fatal(err)
	}
}

func TestScatteredMarksReachAPeerInPacketsAndInACopy(t *testing.T) {
	from, synced, copied := newStore(10), newStore(10), newStore(10)
	dice := rand.New(rand.NewPCG(1, 1))
	finished := make([]bool, 2*bookSize+5)
	for i := range finished {
		if finished[i] = dice.IntN(2) == 0; finished[i] {
			from.Finish(1, serialAt(from, 1, uint64(i)))
		}
	}
	records := changes(from)
	for i := range records {
		var w wire.Writer
		if w.Reset(wire.FirstID); !w.Add(&records[i], wire.MaxPayload) {
			t.Fatalf("%d bytes of marks do not fit a packet", len(records[i].Finished))
		}
	}
	mustMerge(t, synced, records, false)
	mustMerge(t, copied, wholeCopy(from), false)
	for i, done := range finished {
		for _, s := range []*Store{synced, copied} {
			if first, known := s.Finish(1, serialAt(s, 1, uint64(i))); first == done || !known {
				t.Fatalf("receipt %d, finished %v: first %v, known %v", i, done, first, known)
			}
		}
	}
}

func TestMarksInARowTakeAlmostNoRoom(t *testing.T) {
	s := newStore(10)
	for i := range uint64(500_000) {
		s.Finish(1, serialAt(s, 1, i))
	}
	size := 0
	for _, rec := range wholeCopy(s) {
		size += len(rec.Finished)
	}
	if size == 0 || size > 200 {
		t.Errorf("they take %d bytes", size)
	}
	s.marks.tidy(s.Time(1+int64(bookLife)), maxMarkBytes)
	if left := wholeCopy(s); len(left) != 0 {
		t.Errorf("%d books outlive their receipts", len(left))
	}
}

func TestWithNoRoomTheOldestReceiptsExpireOnEveryMember(t *testing.T) {
	s, joiner := newStore(10), newStore(10)
	now := 1 + int64(time.Hour)
	old, recent := serialAt(s, 1, 0), serialAt(s, now, 0)
	for ; old.Number < 2000; old.Number += 2 {
		s.Finish(now, old)
	}
	s.Finish(now, recent)
	s.marks.tidy(s.Time(now), 1000)
	mustMerge(t, joiner, wholeCopy(s), false)
	for _, s := range []*Store{s, joiner} {
		if first, known := s.Finish(now, old); first || known {
			t.Errorf("in a closed book: first %v, known %v", first, known)
		}
		if first, known := s.Finish(now, recent); first || !known {
			t.Errorf("in a later one: first %v, known %v", first, known)
		}
	}
}

func TestMarksAreSentOnOnlyIfTheirStreamDoesNotBringThem(t *testing.T) {
	from := newStore(10)
	from.Finish(1, serialAt(from, 1, 7))
	records := changes(from)
	for _, streamed := range []bool{false, true} {
		s := newStore(10)
		mustMerge(t, s, records, true)
		s.Tend(2)
		if streamed {
			mustMerge(t, s, records, false)
		}
		s.Tend(3)
		if sentOn := len(changes(s)) > 0; sentOn == streamed || !s.Quiet() {
			t.Errorf("streamed %v: sent on %v, quiet %v", streamed, sentOn, s.Quiet())
		}
	}
}

func TestDamagedMarksAreRefused(t *testing.T) {
	s := newStore(10)
	s.Finish(1, serialAt(s, 1, 7))
	whole := changes(s)[0]
	for n := 1; n < len(whole.Finished); n++ {
		cut := whole
		cut.Finished = slices.Clip(whole.Finished[:n])
		if err := s.Merge(1, []wire.Record{cut}, false); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("the first %d bytes give %v", n, err)
		}
	}
}

func TestAReceiptCarriesEveryFieldOfItsShape(t *testing.T) {
	var sent, got Carried
	for _, field := range reflect.ValueOf(&sent.shape).Elem().Fields() {
		switch {
		case field.CanInt():
			field.SetInt(7)
		case field.CanUint():
			field.SetUint(7)
		case field.Kind() == reflect.Bool:
			field.SetBool(true)
		default:
			field.SetString("x")
		}
	}
	var f fields.Coder
	sent.Code(&f)
	f.Reading = true
	if got.Code(&f); got != sent || f.Short || len(f.Data) != 0 {
		t.Errorf("got %+v, want %+v", got.shape, sent.shape)
	}
}
