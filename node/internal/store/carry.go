package store

import (
	"github.com/gossiplimit/gossiplimit/node/internal/fields"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A Receipt may be carried to another replica, and settled there after its giver has died.
// The giver's charge may then never have been synced, and a refund would take off what others
// have spent. So the receipt brings the giver's cells of that slice along.
//
// Those cells must hold no settlement of another carried receipt, which would then arrive
// without its mark and could be repeated. So a replica settles such receipts in a second column.

// Carried is a Receipt as it travels.
type Carried struct {
	receipt           Receipt // but for its Limit
	shape             wire.Shape
	charged, refunded int64 // the giver's cells
}

// Carry prepares a receipt of this replica's for another.
func (s *Store) Carry(r *Receipt) Carried {
	c := Carried{receipt: *r, shape: r.Limit.Shape}
	sh, hash := s.lock(&r.Key)
	defer sh.Unlock()
	if en := sh.find(hash, &r.Key, r.Limit); en != nil && !r.Overflow {
		c.charged = en.state.Counts().Get(r.spend.Slice, self)
		c.refunded = en.state.Counts().Get(r.spend.Slice, self.Refunds())
	}
	return c
}

// Code lists the fields.
func (c *Carried) Code(f *fields.Coder) {
	r, shape := &c.receipt, &c.shape
	f.Flags(&r.Overflow, &shape.CalendarMonth, &shape.Known, &shape.Strict)
	f.Array(r.Key[:])
	f.Ints(&r.Cost, &r.spend.Slice, &r.spend.At, &r.spend.After, &r.spend.Forgiven, &c.charged, &c.refunded)
	fields.Int(f, &shape.Group)
	f.Ints(&shape.Algorithm, &shape.Amount, &shape.Window, &shape.Burst, &shape.Anchor, &shape.Label)
	f.Text(&shape.Zone)
}

// Redeem returns the receipt that a giver has sent, for this replica to settle. It makes sure
// that the charge is counted on every member, which may be repeated.
func (s *Store) Redeem(now int64, giver ID, c *Carried) (r Receipt, err error) {
	r = c.receipt
	r.carried = true
	if r.Limit, err = s.LimitOf(&c.shape); err != nil || giver == s.cfg.ID {
		return r, err
	}
	if r.Overflow {
		r.Cost = 0 // the giver alone had that counter
		return r, nil
	}
	rec := wire.Record{Key: r.Key, Shape: &r.Limit.Shape, Cells: []wire.Cell{
		{Slice: r.spend.Slice, Replica: giver, Count: c.charged},
		{Slice: r.spend.Slice, Replica: giver, Count: c.refunded, Refunds: true},
	}}
	r.Restored = r.Limit.Rule().Budget() && s.lacks(&r, giver, c.charged)
	r.spend.Missed = r.Restored
	s.send(rec)
	return r, s.Merge(now, []wire.Record{rec}, false)
}

// lacks reports whether a giver has charged more to a receipt's slice than is counted here.
func (s *Store) lacks(r *Receipt, giver ID, charged int64) bool {
	column, _ := s.names.name(giver)
	sh, hash := s.lock(&r.Key)
	defer sh.Unlock()
	en := sh.find(hash, &r.Key, r.Limit)
	return en == nil || en.state.Counts().Get(r.spend.Slice, column) < charged
}
