package table

import (
	"math"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// Entry is one key under one slicing. Its shard's lock guards it, unless it is on loan.
// It is never evicted while it counts anything: this replica's own count would restart at
// zero, and the peers' max would swallow the new charges.
type Entry struct {
	Key Key
	// Limit is the last one that it was checked or merged under.
	Limit *Limit
	State bucket.State
	// Unconfirmed is what has been spent of this replica's share.
	Unconfirmed Unconfirmed
	// Unrepaired counts down the sweeps during which the entry may hold cells that
	// came outside their owner's stream, which no one would repair if it died.
	Unrepaired uint8
	// Refused says that a request has been refused since the last sweep.
	Refused bool
	flags   flags
	onLoan  bool // changed only under the shard's lock
}

type flags uint8

const (
	flagDirty     flags = 1 << iota // in its shard's dirty queue
	flagLeased                      // in its shard's leased queue
	flagContested                   // the engine keeps more about the key, and points at the entry
	flagLocal                       // an overflow counter
	flagSiblings                    // the key has an entry under other slices too
	flagInherit                     // a sibling has changed
)

func (en *Entry) has(f flags) bool { return en.flags&f != 0 }

// KeepLocal marks an overflow counter, which is never replicated.
func (en *Entry) KeepLocal() { en.flags |= flagLocal }

// Local reports whether KeepLocal has been called.
func (en *Entry) Local() bool { return en.has(flagLocal) }

// Dirty reports whether the entry has changes that the next sync will send.
func (en *Entry) Dirty() bool { return en.has(flagDirty) }

// Contested reports what SetContested last said.
func (en *Entry) Contested() bool { return en.has(flagContested) }

// SetContested says whether the engine keeps more about the key, and points at the entry.
func (en *Entry) SetContested(contested bool) {
	en.flags &^= flagContested
	if contested {
		en.flags |= flagContested
	}
}

// idle reports whether the entry holds nothing and nothing points at it.
func (en *Entry) idle() bool { return !en.has(flagDirty|flagLeased|flagContested) && en.State.Empty() }

// Unconfirmed is what a replica has spent on a key that others may not know of. It
// keeps two amounts, each with the epoch in which it was last added to, so that a
// key in constant use still sees its older spending confirmed. An amount saturates,
// and is then past any share.
type Unconfirmed struct {
	older, newer           uint32
	olderEpoch, newerEpoch uint16
}

// Age drops what the confirmed epoch covers, and returns the rest.
func (u *Unconfirmed) Age(confirmed uint32) int64 {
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

// In returns what has been added in an epoch, if that is the latest.
func (u *Unconfirmed) In(epoch uint32) int64 {
	if u.newerEpoch != uint16(epoch) {
		return 0
	}
	return int64(u.newer)
}

// Add counts n more in the present epoch.
func (u *Unconfirmed) Add(epoch uint32, n int64) {
	if u.older == 0 && u.newerEpoch != uint16(epoch) {
		u.older, u.olderEpoch, u.newer = u.newer, u.newerEpoch, 0
	}
	u.newer, u.newerEpoch = uint32(min(int64(u.newer)+min(n, math.MaxUint32), math.MaxUint32)), uint16(epoch)
}

// Keep drops all but the latest n units.
func (u *Unconfirmed) Keep(n int64) {
	n = max(0, n)
	u.newer = uint32(min(int64(u.newer), n))
	u.older = uint32(min(int64(u.older), n-int64(u.newer)))
}
