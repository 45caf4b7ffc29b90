package wire

import (
	"bytes"
	"errors"
	"flag"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var update = flag.String("write-golden", "", "write the golden file of this sample; only ever for a new kind")

const (
	origin = 0x9e3779b97f4a7c15
	other  = 0x1234567890abcdef
	clock  = 1_790_000_000_000_000_000
)

type sample struct {
	name    string
	message Message
	records []Record
}

// samples has a message of each kind, and records of every form.
func samples() []sample {
	minute := &Shape{Group: 0xfeedface, Amount: 100, Window: 60_000}
	month := &Shape{Group: 7, Algorithm: 2, Amount: 1e8, Window: 2_592_000_000, CalendarMonth: true, Zone: "Europe/Paris", Known: true, Strict: true}
	tokens := &Shape{Group: 8, Algorithm: 3, Amount: 10, Window: 1000, Burst: 50}
	key := func(b byte) Key { return Key(bytes.Repeat([]byte{b}, 16)) }
	deltas := []Record{
		{Key: key(1), Shape: minute, Cells: []Cell{{358_000_000, origin, false, 3}}},
		{Key: key(2), Shape: month, Cells: []Cell{{20_717, origin, false, 70_000}, {20_717, origin, true, 12}}},
		{Key: key(3), Shape: minute, Cells: []Cell{{357_999_999, origin, false, 1}}},
	}
	state := []Record{
		{Key: key(4), Shape: tokens, Through: 17_900_000_000_000, Carry: 41},
		{Key: key(2), Shape: month, Cells: []Cell{{20_716, 0, false, math.MaxInt64}, {20_717, other, false, 9}, {20_717, other, true, 2}}},
		{Key: key(1), Shape: minute, Cells: []Cell{{358_000_000, 1, false, 3}}, Reset: true},
	}
	ahead := []Record{{Key: key(1), Shape: minute, Cells: deltas[0].Cells, Ahead: true}, {Key: key(2), Shape: month}}
	own := &Shape{Group: minute.Group, Amount: 2500, Window: minute.Window, Burst: 7, Anchor: 3}
	short := append(slices.Clone(deltas),
		Record{Key: key(5), Shape: minute, Cells: []Cell{{358_000_000, origin, false, 8}}},
		Record{Key: key(6), Shape: own, Cells: []Cell{{358_000_000, origin, false, 1}}},
		Record{Key: key(7), Shape: own, Cells: []Cell{{358_000_000, origin, false, 9}}},
	)
	positions := []Position{{origin, 812, 1_790_000_000}, {other, 3, 1_789_999_000}}
	documents := []Document{{Name: "policy", Value: []byte("limits: []\n"), Stamp: clock, Expires: clock + 1e9, Author: other}}
	vitals := Vitals{Clock: clock, Drift: -1_500_000, Uptime: 3600, Ready: true, Documents: other, Note: "v1.0.0"}
	all := []sample{
		{"sync", Message{Kind: Sync, Head: 812, Ack: 790, Seq: 811, WantAck: true}, deltas},
		{"want", Message{Kind: Want, Origin: other, Seqs: []int64{4, 5, 300}}, nil},
		{"repair", Message{Kind: Repair, Origin: origin, Seq: 300}, deltas},
		{"vector", Message{Kind: Vector, Positions: positions}, nil},
		{"ping", Message{Kind: Ping, Vitals: vitals}, nil},
		{"pong", Message{Kind: Pong, Echo: 77, Vitals: vitals}, nil},
		{"pull", Message{Kind: Pull, Stamp: clock, Cursor: 64}, nil},
		{"chunk", Message{Kind: Chunk, Stamp: clock, Cursor: 1, Next: 64, Expected: 20, Vitals: Vitals{Clock: clock}, Positions: positions, Documents: documents}, state},
		{"tell", Message{Kind: Tell}, ahead},
		{"publish", Message{Kind: Publish, Documents: documents}, nil},
		{"leave", Message{Kind: Leave, Head: 812}, nil},
		{"release", Message{Kind: Release, Head: 812}, nil},
		{"collect", Message{Kind: Collect, Stamp: 11, Key: key(2)}, nil},
		{"collected", Message{Kind: Collected, Stamp: 11}, deltas},
		{"call", Message{Kind: Call, Stamp: clock, Topic: TopicRefusals, Body: []byte("who")}, nil},
		{"reply", Message{Kind: Reply, Stamp: clock, Topic: TopicRefusals, Body: []byte("nobody")}, nil},
		{"relay", Message{Kind: Relay, Head: 812, Ack: 790, Seq: 811}, short},
		{"relayed", Message{Kind: Relayed, Origin: origin, Seq: 811}, short},
		{"admit", Message{Kind: Admit, Echo: 79}, []Record{
			{Key: key(1), Shape: minute, Cells: deltas[0].Cells, Statement: &Statement{Number: 5000, Spent: 3, Want: 30, Ceiling: 5, RollCall: 9, StandIn: true}},
			{Key: key(2), Shape: month, Ruling: &Ruling{
				Number: 5000, Spent: 3, Ceiling: 5, Granted: 8, Used: 3, Ahead: 80, Turn: 1000, Share: 2, RollCall: 10,
			}},
		}},
	}
	for i := range all {
		m := &all[i].message
		m.From, m.Sent, m.Payload = origin, 3_600_000_000_000, payload(new(Writer), all[i].records)
	}
	return all
}

func payload(w *Writer, records []Record) []byte {
	w.Reset(origin)
	for i := range records {
		w.Add(&records[i], math.MaxInt)
	}
	return w.Bytes()
}

func encode(m Message) []byte { return new(Codec).Append(nil, &m) }

func decode(data []byte) (m Message, err error) {
	err = new(Codec).Decode(&m, data)
	return m, err
}

func sameRecords(a, b []Record) bool {
	return slices.EqualFunc(a, b, func(a, b Record) bool {
		same := slices.Equal(a.Cells, b.Cells)
		a.Cells, b.Cells = nil, nil
		return same && reflect.DeepEqual(a, b)
	})
}

func (s sample) path() string { return "../../testdata/wire/v1/" + s.name + ".bin" }

func (s sample) golden(t testing.TB) []byte {
	data, err := os.ReadFile(s.path())
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// retired names the files of kinds that are no longer sent.
var retired = []string{"ask", "answer", "tohome", "fromhome"}

// A record may have several forms, so a file is compared with its sample by what it says.
func TestGoldenFiles(t *testing.T) {
	if len(samples())+len(retired) != int(lastKind) {
		t.Error("some kind has no sample")
	}
	for _, s := range samples() {
		if *update == s.name {
			if err := os.WriteFile(s.path(), encode(s.message), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		golden := s.golden(t)
		longer := slices.Concat(golden, []byte{0, 0xa0, 0xc3, 0, 0x2a, 0xa1, 'x'}) // no Protocol or Zone, a retired flag, no Head, and later fields
		for _, data := range [][]byte{golden, longer, encode(s.message)} {
			m, err := decode(data)
			records, bad := new(Reader).Records(m.Payload, origin)
			if bad != nil || !sameRecords(records, s.records) {
				t.Errorf("%s: records %+v, %v", s.name, records, bad)
			}
			m.Payload = s.message.Payload
			if err != nil || !reflect.DeepEqual(m, s.message) {
				t.Errorf("%s: decoded %+v, %v", s.name, m, err)
			}
		}
		m, _ := decode(golden)
		if !bytes.Equal(encode(m), golden) {
			t.Errorf("%s: encoded %x, want %x", s.name, encode(m), golden)
		}
	}
}

func TestARetiredKindIsNoError(t *testing.T) {
	for _, name := range retired {
		if m, err := decode(sample{name: name}.golden(t)); err != nil || m.From != origin || m.Payload != nil {
			t.Errorf("%s: %+v, %v", name, m, err)
		}
	}
}

func TestTruncationAtEveryByte(t *testing.T) {
	for _, s := range samples() {
		data := encode(s.message)
		for n := range data {
			if _, err := decode(data[:n]); !errors.Is(err, ErrMalformed) {
				t.Errorf("%s cut at %d: %v", s.name, n, err)
			}
		}
		for n := range s.message.Payload {
			// A cut between two records leaves a shorter, valid payload.
			got, err := new(Reader).Records(s.message.Payload[:n], origin)
			if !sameRecords(got, s.records[:len(got)]) || err == nil && len(payload(new(Writer), got)) != n {
				t.Errorf("%s's payload cut at %d: %+v, %v", s.name, n, got, err)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		data []byte
		want error
	}{
		"newer version":  {[]byte{Version + 1}, ErrNewer},
		"unknown kind":   {[]byte{Version, byte(lastKind) + 1, 1, 1}, ErrNewer},
		"kind past 255":  {[]byte{Version, 0xcd, 1, 1, 1, 1}, ErrNewer},
		"version 0":      {[]byte{0, byte(Leave), 1, 1, 1}, ErrMalformed},
		"kind 0":         {[]byte{Version, 0, 1, 1}, ErrMalformed},
		"negative count": {encode(Message{Kind: Leave, Head: -1}), ErrMalformed},
		"endless list":   {[]byte{Version, byte(Vector), 1, 1, 0xce, 255, 255, 255, 255}, ErrMalformed},
		"endless bytes":  {[]byte{Version, byte(Tell), 1, 1, 1, 1, 0xc6, 255, 255, 255, 255}, ErrMalformed},
		"long note":      {encode(Message{Kind: Ping, Vitals: Vitals{Note: strings.Repeat("x", MaxName+1)}}), ErrMalformed},
		"large packet":   {encode(Message{Kind: Sync, Payload: make([]byte, maxSmall)}), ErrOversized},
		"large chunk":    {encode(Message{Kind: Chunk, Payload: make([]byte, maxSmall)}), nil},
		"huge chunk":     {encode(Message{Kind: Chunk, Payload: make([]byte, MaxMessage)}), ErrOversized},
	} {
		if _, err := decode(c.data); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
	}
}

func TestMaxPayloadFitsAPacket(t *testing.T) {
	const n = math.MaxInt64
	m := Message{
		From: math.MaxUint64, Origin: math.MaxUint64, Sent: n, Echo: n, Head: n, Ack: n, Seq: n,
		Stamp: n, Cursor: n, Next: n, Expected: n, Vitals: Vitals{Clock: n}, Payload: make([]byte, MaxPayload),
	}
	for m.Kind = Sync; m.Kind <= lastKind; m.Kind++ {
		if size := len(encode(m)); size > MaxPacket {
			t.Errorf("kind %d takes %d bytes", m.Kind, size)
		}
	}
}

func TestARefusedRecordLeavesNoTrace(t *testing.T) {
	records := samples()[Chunk-1].records
	var w Writer
	w.Reset(origin)
	for i := range records {
		if w.Add(&records[i], len(w.Bytes())+10) || !w.Add(&records[i], MaxPayload) {
			t.Fatalf("record %d ignores the limit", i)
		}
	}
	if want := payload(new(Writer), records); !bytes.Equal(w.Bytes(), want) {
		t.Errorf("got %x, want %x", w.Bytes(), want)
	}
}

func TestWriterStopsAtTheShapesAReaderTakes(t *testing.T) {
	var w Writer
	w.Reset(origin)
	for range maxShapes + 5 {
		w.Add(&Record{Shape: new(Shape)}, MaxMessage)
	}
	if got, err := new(Reader).Records(w.Bytes(), origin); len(got) != maxShapes {
		t.Errorf("%d records, %v", len(got), err)
	}
}

func TestWarmCodingAllocatesNothing(t *testing.T) {
	var (
		codec Codec
		w     Writer
		r     Reader
		m     Message
		data  []byte
	)
	all := samples()
	if n := testing.AllocsPerRun(10, func() {
		for i := range all {
			payload(&w, all[i].records)
			data = codec.Append(data[:0], &all[i].message)
			err := codec.Decode(&m, data)
			if _, bad := r.Records(m.Payload, origin); err != nil || bad != nil {
				t.Fatal(err, bad)
			}
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// FuzzDecode checks that whatever is accepted survives being written again.
func FuzzDecode(f *testing.F) {
	for _, s := range samples() {
		f.Add(s.golden(f))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decode(data)
		if err != nil {
			return
		}
		// A number sent in a signed form may take more bytes when it is rewritten.
		if again, err := decode(encode(m)); !errors.Is(err, ErrOversized) && (err != nil || !reflect.DeepEqual(again, m)) {
			t.Fatalf("%+v became %+v, %v", m, again, err)
		}
		records, err := new(Reader).Records(m.Payload, origin)
		if err != nil {
			return
		}
		for i := range records {
			if records[i].Through == 0 {
				records[i].Carry = 0 // it means nothing without a slice
			}
		}
		if again, err := new(Reader).Records(payload(new(Writer), records), origin); err != nil || !sameRecords(again, records) {
			t.Fatalf("%+v became %+v, %v", records, again, err)
		}
	})
}
