package gossip

import (
	"math"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func TestTheLargestMessagesFitAPacket(t *testing.T) {
	const n = math.MaxInt64
	shape := wire.Shape{Group: n, Algorithm: 1, Amount: n, Window: n, Burst: n, Anchor: n, Zone: strings.Repeat("z", wire.MaxName)}
	rec := wire.Record{Shape: &shape, Through: n, Carry: n, Reset: true}
	for i := range int64(maxRecordCells) {
		rec.Cells = append(rec.Cells, wire.Cell{Slice: i << 40, Replica: uint64(n - i), Count: n})
	}
	var w wire.Writer
	w.Reset(wire.FirstID)
	if !w.Add(&rec, wire.MaxPayload) || len(w.Bytes()) > wire.MaxPayload {
		t.Errorf("a record of %d cells does not fit", maxRecordCells)
	}
	vector := wire.Message{Kind: wire.Vector, From: n, Sent: n}
	for range maxPositions {
		vector.Positions = append(vector.Positions, wire.Position{Origin: n, Seq: n, Active: n})
	}
	if size := len(new(wire.Codec).Append(nil, &vector)); size > wire.MaxPacket {
		t.Errorf("a full vector has %d bytes", size)
	}
}
