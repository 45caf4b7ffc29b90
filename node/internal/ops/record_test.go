package ops

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"unsafe"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const start = 30_000_000

func (rec *record) put(minute uint32, hash uint64, r refusal) {
	rec.add(start+minute, brief{hash: hash, sender: r.Tags.Sender, known: r.Known}, func() refusal { return r })
}

func (rec *record) refuse(minute uint32, sender tag, counter uint64, known bool) {
	hash := rand.NewPCG(uint64(sender), counter).Uint64()
	rec.put(minute, hash, refusal{Limit: "api", Known: known, Tags: tags{Sender: sender}})
}

func (rec *record) total(sender tag) (sum int64, lost loss) {
	a := rec.find(&query{wanted: wanted{Tags: []tag{sender}}, Since: start})
	for _, s := range a.Series {
		for _, count := range s.Counts {
			sum += count
		}
	}
	return sum, a.Lost
}

func TestFloodsOverwriteOnlyThemselves(t *testing.T) {
	const quiet, key, noisy, madeUp = 1, 2, 3, 1000
	var rec record
	rec.refuse(0, key, 0, false)
	for minute := range uint32(61) {
		for i := range uint64(4000) {
			rec.refuse(minute, madeUp+tag(minute)<<32+tag(i), 0, false)
			rec.refuse(minute, noisy, i, true)
			if i%100 == 0 {
				rec.refuse(minute, quiet, i/100%4, true)
			}
		}
	}
	if got, lost := rec.total(quiet); got != 61*40 || lost.Strangers != start+58 && lost.Strangers != start+59 {
		t.Errorf("a known client has %d refusals, and %+v is lost", got, lost)
	}
	if got, _ := rec.total(key); got != 1 {
		t.Errorf("a key that was refused before the flood has %d", got)
	}
}

func TestLossIsToldByClass(t *testing.T) {
	var rec record
	rec.refuse(0, 1, 0, true)
	if _, lost := rec.total(1); lost != (loss{}) {
		t.Errorf("%+v is lost of one refusal", lost)
	}
	for i := range tag(50_000) {
		rec.refuse(0, 2+i, 0, false)
	}
	if _, lost := rec.total(1); lost != (loss{Strangers: start}) {
		t.Errorf("%+v is lost in a flood of strangers", lost)
	}
	if lost := rec.find(&query{Since: start + 1}).Lost; lost != (loss{}) {
		t.Errorf("%+v is lost of a later time", lost)
	}
}

func TestFullRingsFitSixteenMegabytes(t *testing.T) {
	const maps = shards * (4096 + 2048) * 17 // twice the slots that their entries need, each with its control byte
	if size := unsafe.Sizeof(row{})*shards*(knownRows+strangerRows+excessRows) + maps; size > 16_000_000 {
		t.Errorf("%d bytes", size)
	}
}

func TestLargestAnswerFitsAReply(t *testing.T) {
	var rec record
	const top = math.MaxUint64
	long := strings.Repeat("n", 128)
	r := refusal{Limit: long, Plan: long, Known: true, Tags: tags{Sender: top, First: top, Token: top, Address: top}}
	r.Terms = terms{Amount: math.MaxInt64, Burst: math.MaxInt64, Window: math.MaxInt64}
	for i := range r.Addr {
		r.Addr[i], r.Subject.Digest[i] = 255, 255
	}
	for minute := range uint32(300) {
		for i := range uint64(80) {
			rec.put(minute, uint64(minute)%12*80+i, r)
		}
	}
	a := rec.find(&query{wanted: wanted{Tags: []tag{top}}})
	text, err := json.Marshal(a)
	if err != nil || len(text) > wire.MaxBody-10*maxMinutes || len(a.Series) != maxSeries || a.Lost.Known == 0 {
		t.Errorf("%d series in %d bytes, and %+v is lost: %v", len(a.Series), len(text), a.Lost, err)
	}
}
