package gossip

import (
	"cmp"
	"slices"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// In version 1 of a snapshot, a sealed slice holds its charges less its refunds. Such a figure
// may still be in the cluster, and the refunds of a stale snapshot must not come off it again.
// So the slices that version 1 would have sealed by now are sealed its way as they are read.

// migrate brings the records of version 1 up to date.
func (g *Gossip) migrate(now int64, records []wire.Record) {
	for i := range records {
		rec := &records[i]
		l, err := g.store.LimitOf(rec.Shape)
		if err == nil && l.Window() > bucket.Grace {
			rec.Cells = sealNet(rec.Cells, l.Slice(g.store.Time(now)-int64(bucket.Grace)))
		}
	}
}

// sealNet gives the replicas' cells of each slice before another as one difference. A slice
// whose refunds are the greater is a bucket's credit, and stays as it is.
func sealNet(cells []wire.Cell, before int64) []wire.Cell {
	net := make(map[int64]int64) // by slice
	for _, c := range cells {
		switch {
		case c.Slice >= before || c.Replica < wire.FirstID:
		case c.Refunds:
			net[c.Slice] -= c.Count
		default:
			net[c.Slice] += c.Count
		}
	}
	cells = slices.DeleteFunc(slices.Clone(cells), func(c wire.Cell) bool {
		return c.Slice < before && c.Replica >= wire.FirstID && net[c.Slice] >= 0
	})
	for slice, count := range net {
		if count > 0 {
			cells = append(cells, wire.Cell{Slice: slice, Replica: uint64(crdt.Sealed), Count: count})
		}
	}
	slices.SortStableFunc(cells, func(a, b wire.Cell) int { return cmp.Compare(a.Slice, b.Slice) })
	return cells
}
