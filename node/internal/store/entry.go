package store

import "github.com/gossiplimit/gossiplimit/bucket"

// Entry is one key under one slicing, guarded by its shard's lock.
//
// It is never evicted while it counts anything: this replica's own count would restart at
// zero, and the peers' max would swallow the new charges.
type Entry struct {
	key   Key
	limit *Limit // the last that it was checked or merged under
	state bucket.State

	unconfirmed unconfirmed
	// ahead counts down the sweeps during which the entry may hold cells that came outside
	// their owner's stream, which no one would repair if it died.
	ahead uint8
	// refused counts down the sweeps during which a refusal is within the window. A peer's refund ends that.
	refused uint8
	flags   flags
	shard   uint8
}

type flags uint8

const (
	flagDirty    flags = 1 << iota // in its shard's dirty queue
	flagLeased                     // in its shard's leased queue
	flagPinned                     // something outside the store points at it
	flagLocal                      // an overflow counter, which is never replicated
	flagSiblings                   // the key has an entry under other slices too
	flagInherit                    // a sibling has changed
	flagSettled                    // this replica has written its second column
	flagOutdated                   // a sibling has been charged since it has
)

func (en *Entry) has(f flags) bool { return en.flags&f != 0 }

// idle reports whether the entry holds nothing and nothing points at it.
func (en *Entry) idle() bool { return !en.has(flagDirty|flagLeased|flagPinned) && en.state.Empty() }

// Key returns the entry's key. That of a pinned entry may be read without the lock.
func (en *Entry) Key() *Key { return &en.key }

// Limit returns the limit that the entry was last checked or merged under.
func (en *Entry) Limit() *Limit { return en.limit }

// Pin keeps the entry where it is until Unpin, even if it counts nothing.
func (en *Entry) Pin() { en.flags |= flagPinned }

// Unpin undoes Pin.
func (en *Entry) Unpin() { en.flags &^= flagPinned }

// Pinned reports whether the entry is pinned.
func (en *Entry) Pinned() bool { return en.has(flagPinned) }

// Refused reports whether this replica has refused the key within its window, and since a peer's last refund.
func (en *Entry) Refused() bool { return en.refused > 0 }

// GivesBack reports whether the key's usage may fall by a member's doing, and not only
// with time: it counts slots, or has had a refund.
func (en *Entry) GivesBack() bool { return en.limit.Holds() || en.state.Counts().Refunded() }

// OwnSlots returns how many of the key's slots this replica holds.
func (en *Entry) OwnSlots() int64 {
	if !en.limit.Holds() {
		return 0
	}
	return max(0, en.state.Counts().Spent(self, 0))
}

// Decide answers a demand on a reading of the entry, and changes nothing.
func (en *Entry) Decide(r *bucket.Reading, d bucket.Demand) bucket.Verdict {
	return en.limit.Decide(&en.state, r, d)
}

// Read brings an entry up to date and returns its usage.
func (s *Store) Read(now int64, en *Entry) bucket.Reading {
	clock := s.Time(now)
	s.inherit(en, clock)
	return en.limit.Read(&en.state, clock)
}

// Adopt gives an entry the limit by which it goes from now on.
func (s *Store) Adopt(now int64, en *Entry, l *Limit) {
	if en.limit == l {
		return
	}
	// Peers' cells of the last moments may still be on their way.
	settled := s.Time(now) - s.clock.lag.Load()
	en.limit.HandOver(&en.state, l.Meter, settled)
	en.limit = l
}
