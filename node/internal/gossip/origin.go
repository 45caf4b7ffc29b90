package gossip

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// maxBatches caps the batches kept of one origin.
	maxBatches = 4096
	// originLife is how long an origin's position is remembered after its last
	// batch. Counts of a replica that died longer ago than that, on the other side
	// of a partition, are not noticed to be missing.
	originLife = int64(24 * time.Hour)
	// maxOrigins caps how many are remembered.
	maxOrigins = 1 << 14
)

// origin is what this replica has of one replica's stream, which may outlive it.
type origin struct {
	id      ID
	have    int64   // every batch up to this one has been merged
	known   int64   // the highest that is said to exist
	batches []batch // recent ones and those beyond a gap, by seq
	active  int64   // when it last sent one
	source  ID      // a peer that is further on
	tries   int     // syncs for which have has been stuck
}

type batch struct {
	seq, at int64
	payload []byte
}

func (st *stream) origin(id ID) *origin {
	o := st.byID[id]
	if o == nil {
		if st.byID == nil {
			st.byID = make(map[ID]*origin)
		}
		o = &origin{id: id}
		st.byID[id] = o
		st.origins = append(st.origins, o)
	}
	return o
}

func (o *origin) search(seq int64) (int, bool) {
	return slices.BinarySearchFunc(o.batches, seq, func(b batch, seq int64) int { return cmp.Compare(b.seq, seq) })
}

func (o *origin) holds(seq int64) bool {
	_, kept := o.search(seq)
	return seq <= o.have || kept
}

// copyPayload copies a batch's payload, into the memory of one that has been trimmed if it
// would fill over half of that. A busy stream would otherwise make a megabyte of garbage a second.
func (st *stream) copyPayload(payload []byte) []byte {
	last := len(st.trimmed) - 1
	switch {
	case len(payload) <= wire.MaxPayload/2:
		return bytes.Clone(payload)
	case last < 0:
		return append(make([]byte, 0, wire.MaxPayload), payload...)
	}
	spare := st.trimmed[last]
	st.trimmed = slices.Delete(st.trimmed, last, last+1)
	return append(spare[:0], payload...)
}

// keep notes a batch that has been merged.
func (st *stream) keep(o *origin, b batch, clock int64) {
	i, _ := o.search(b.seq)
	o.batches = slices.Insert(o.batches, i, b)
	o.active = max(o.active, clock)
	st.progressAt = b.at
	o.advance(o.have)
	if len(o.batches) > maxBatches {
		o.batches[0] = batch{}
		o.batches = o.batches[1:]
	}
}

// advance notes that every batch up to seq has been merged, and moves on over
// those that were beyond a gap.
func (o *origin) advance(seq int64) {
	before := o.have
	o.have = max(o.have, seq)
	for i, _ := o.search(o.have + 1); i < len(o.batches) && o.batches[i].seq == o.have+1; i++ {
		o.have++
	}
	o.known = max(o.known, o.have)
	if o.have > before {
		o.tries = 0
	}
}

// trim lets go of the batches that came before the given time, and that are not
// beyond a gap.
func (st *stream) trim(o *origin, before int64) {
	n := 0
	for ; n < len(o.batches) && o.batches[n].at < before && o.batches[n].seq <= o.have; n++ {
		if payload := o.batches[n].payload; cap(payload) == wire.MaxPayload {
			st.trimmed = append(st.trimmed, payload)
		}
	}
	o.batches = slices.Delete(o.batches, 0, n)
	if len(o.batches) == 0 {
		o.batches = nil // a replica that has gone is remembered for a day
	}
}

func (o *origin) position() wire.Position {
	return wire.Position{Origin: o.id, Seq: o.have, Active: o.active / int64(time.Second)}
}

// learn returns the origin of a peer's position, or nil if it is not worth
// remembering.
func (st *stream) learn(pos wire.Position, clock int64) *origin {
	active := min(pos.Active, clock/int64(time.Second)) * int64(time.Second)
	if st.byID[pos.Origin] == nil && (clock-active > originLife || len(st.origins) >= maxOrigins) ||
		pos.Origin == st.own.id || pos.Origin < wire.FirstID {
		return nil
	}
	o := st.origin(pos.Origin)
	o.active = max(o.active, active)
	return o
}

// forget drops the origins of replicas that are long gone.
func (st *stream) forget(clock int64, members map[ID]*peer) {
	st.origins = slices.DeleteFunc(st.origins, func(o *origin) bool {
		gone := o != st.own && clock-o.active > originLife && members[o.id] == nil
		if gone {
			delete(st.byID, o.id)
		}
		return gone
	})
}

// positions appends where this replica stands with every origin.
func (st *stream) positions(dst []wire.Position) []wire.Position {
	for _, o := range st.origins {
		if o.have > 0 {
			dst = append(dst, o.position())
		}
	}
	return dst
}
