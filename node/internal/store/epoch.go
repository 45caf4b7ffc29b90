package store

import (
	"math"
	"sync/atomic"
)

// epochs tells what this replica has spent that its peers may not know of. Each sync ends
// an epoch. What was spent up to the confirmed one is known to every peer, and what they
// had spent by then is known here.
type epochs struct {
	present, confirmed atomic.Uint32
	confirmedAt        atomic.Int64 // the Time at which the confirmed epoch ended
}

// Confirm says that every peer has the changes of an epoch, which ended at some Time.
func (s *Store) Confirm(epoch uint32, endedAt int64) {
	s.epochs.confirmed.Store(epoch)
	s.epochs.confirmedAt.Store(endedAt)
}

// Confirmed returns the last epoch that was given to Confirm.
func (s *Store) Confirmed() uint32 { return s.epochs.confirmed.Load() }

// UnconfirmedFrom returns the first slice in which a peer may lack this replica's cells.
func (s *Store) UnconfirmedFrom(l *Limit) int64 {
	// Slots move from slice to slice. A strict limit may not lean on the stream, which
	// gives up on slow peers.
	if l.Holds() || l.Shape.Strict {
		return 0
	}
	return l.Slice(s.epochs.confirmedAt.Load())
}

// Unconfirmed returns what this replica has spent of a key with no grant, and that the
// key's home may not know of.
func (s *Store) Unconfirmed(en *Entry) int64 { return en.unconfirmed.age(s.Confirmed()) }

// ConfirmAllBut says that the key's home knows of all but the latest n units.
func (en *Entry) ConfirmAllBut(n int64) { en.unconfirmed.keep(n) }

// unconfirmed is two amounts, each with the epoch in which it was last added to, so that
// a key in constant use still sees its older spending confirmed. An amount saturates, and
// is then past any share.
type unconfirmed struct {
	older, newer           uint32
	olderEpoch, newerEpoch uint16
}

// age drops what the confirmed epoch covers, and returns the rest.
func (u *unconfirmed) age(confirmed uint32) int64 {
	if int16(u.newerEpoch-uint16(confirmed)) <= 0 {
		u.newer = 0
	}
	if int16(u.olderEpoch-uint16(confirmed)) <= 0 {
		u.older = 0
	}
	if u.newer == math.MaxUint32 || u.older == math.MaxUint32 {
		return math.MaxInt64 / 4
	}
	return int64(u.older) + int64(u.newer)
}

// in returns what has been added in an epoch, if that is the latest.
func (u *unconfirmed) in(epoch uint32) int64 {
	if u.newerEpoch != uint16(epoch) {
		return 0
	}
	return int64(u.newer)
}

// add counts n more in the present epoch.
func (u *unconfirmed) add(epoch uint32, n int64) {
	if u.older == 0 && u.newerEpoch != uint16(epoch) {
		*u = unconfirmed{older: u.newer, olderEpoch: u.newerEpoch}
	}
	sum := int64(u.newer) + min(n, math.MaxUint32)
	u.newer = uint32(min(sum, math.MaxUint32))
	u.newerEpoch = uint16(epoch)
}

// keep drops all but the latest n units.
func (u *unconfirmed) keep(n int64) {
	n = max(0, n)
	u.newer = uint32(min(int64(u.newer), n))
	u.older = uint32(min(int64(u.older), n-int64(u.newer)))
}
