package engine

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// BenchmarkMerge shows what BorrowGroup gains in a table larger than the caches.
func BenchmarkMerge(b *testing.B) {
	const keys = 1_000_000
	e := New(Config{ID: wire.FirstID, MaxKeys: 2 * keys}, 1, time.Now().UnixNano())
	l, err := e.Limit(LimitSpec{Name: "api", Rule: bucket.Rule{Amount: 600, Window: time.Minute}})
	if err != nil {
		b.Fatal(err)
	}
	cells := []wire.Cell{{Slice: l.Slice(e.Time(1)), Replica: wire.FirstID + 1, Count: 1}}
	all := changes{records: make([]wire.Record, keys), limits: slices.Repeat([]*Limit{l}, keys)}
	r := rand.New(rand.NewPCG(1, 2))
	for i := range all.records {
		all.records[i] = wire.Record{Shape: &l.Shape, Cells: cells}
		binary.LittleEndian.PutUint64(all.records[i].Key[:], r.Uint64())
	}
	e.mergeEach(1, all, false, nil)
	r.Shuffle(keys, func(i, j int) { all.records[i], all.records[j] = all.records[j], all.records[i] })
	for _, size := range []int{1, table.GroupSize} {
		b.Run(fmt.Sprint("group=", size), func(b *testing.B) {
			for b.Loop() {
				cells[0].Count++
				for some := range slices.Chunk(all.records, size) {
					e.mergeEach(1, changes{records: some, limits: all.limits}, false, nil)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/keys, "ns/record")
		})
	}
}
