package wire

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

func count(shape *Shape, slice, n int64) Record {
	return Record{Key: Key{byte(n)}, Shape: shape, Cells: []Cell{{Slice: slice, Replica: origin, Count: n}}}
}

func TestBytesOfOneMoreCount(t *testing.T) {
	common := &Shape{Group: other, Amount: 600, Window: 60_000}
	for name, c := range map[string]struct {
		shape func(i int64) *Shape
		want  int
	}{
		"one rate":    {func(int64) *Shape { return common }, 18},
		"a rate each": {func(i int64) *Shape { return &Shape{Group: other, Amount: 600 + i, Window: 60_000} }, 24},
	} {
		var records []Record
		for i := range int64(40) {
			records = append(records, count(c.shape(i), 358_000_000, 1+i%shortCounts))
		}
		if got := len(payload(new(Writer), records)) - len(payload(new(Writer), records[:1])); got != 39*c.want {
			t.Errorf("%s: 39 more counts take %d bytes, want %d each", name, got, c.want)
		}
	}
}

// Some records are refused on the way, and must leave no shape behind.
func TestAnyMixOfShapesIsReadBack(t *testing.T) {
	var w Writer
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		shapes := make([]Shape, 1+r.IntN(3*fewShapes))
		for i := range shapes {
			shapes[i] = Shape{Group: r.Uint64N(4), Amount: int64(i), Anchor: r.Int64N(2), Strict: r.IntN(4) == 0}
		}
		w.Reset(origin)
		var want []Record
		used := map[*Shape]bool{}
		for range 300 {
			rec := count(&shapes[r.IntN(len(shapes))], 5+r.Int64N(2), r.Int64N(shortCounts+2))
			if w.Add(&rec, len(w.Bytes())+r.IntN(80)) {
				want, used[rec.Shape] = append(want, rec), true
			}
		}
		var reader Reader
		got, err := reader.Records(w.Bytes(), origin)
		defined := map[*Shape]bool{}
		for _, rec := range got {
			defined[rec.Shape] = true
		}
		if err != nil || !sameRecords(got, want) || len(defined) != len(used) {
			t.Fatalf("seed %d: %d records of %d, %d shapes of %d, %v", seed, len(got), len(want), len(defined), len(used), err)
		}
	}
}

func TestBadShortFormsAreRefused(t *testing.T) {
	first := payload(new(Writer), []Record{count(&Shape{}, 5, 1)})
	record := func(form byte) []byte { return append([]byte{msgpcode.FixExt16, form}, make([]byte, len(Key{}))...) }
	variant := []byte{0xff, 1, 0, 0}
	for name, data := range map[string][]byte{
		"no shape yet":        record(0),
		"a later shape":       slices.Concat(first, record(2<<shortCountBits)),
		"a reserved type":     slices.Concat(first, slices.Repeat(variant, 40), record(0x80)),
		"a variant of none":   slices.Concat(variant, record(0)),
		"too many variants":   slices.Concat(first, slices.Repeat(variant, maxShapes), record(0)),
		"a negative variant":  slices.Concat(first, []byte{0xff, 0xff, 0, 0}, record(0)),
		"a variant left over": slices.Concat(first, variant),
	} {
		if _, err := new(Reader).Records(data, origin); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLaterFieldsOfACopy(t *testing.T) {
	want := []Record{{Shape: &Shape{Algorithm: 3, Amount: 10, Window: 1000}, Through: 17, Carry: 4, Part: 9999, Outdated: true}}
	if got, err := new(Reader).Records(payload(new(Writer), want), origin); err != nil || !sameRecords(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestOptionalVitals(t *testing.T) {
	for _, want := range []Vitals{{Protocol: Protocol, Zone: "eu-west-1a"}, {Protocol: Protocol}, {Protocol: Protocol, Head: 812}} {
		if m, err := decode(encode(Message{Kind: Ping, Vitals: want})); err != nil || m.Vitals != want {
			t.Errorf("got %+v, %v; want %+v", m.Vitals, err, want)
		}
	}
}
