package engine

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A recall takes two packets for each member, so a key pays for its recalls out of its own
// checks, and no key can use up another's.
const (
	// packetsPerCheck is what each check earns its key, for all packets to and from
	// the home.
	packetsPerCheck = 5
	// A few large costs can use up a key before it has earned a recall. Where the
	// guarantee needs one all the same, it comes out of a reserve of reservedRecalls,
	// to which each check adds half of a packet.
	reservedRecalls = 2
)

// reserve is what a home has for the recalls that their keys cannot pay for.
type reserve struct {
	missing  int64 // half packets
	narrowBy int64 // when every member will have heard of narrowShares, and answered
}

func (e *Engine) earn(h *home, from *peer, checks int64) {
	checks = min(checks, maxWaiting)
	if !e.near(from) {
		h.credit -= checks // it decides alone, and spends these on pushes
	}
	h.credit = min(h.credit+packetsPerCheck*checks, lastTime)
	e.reserve.missing = max(0, e.reserve.missing-checks)
	if e.self.narrow && e.reserve.missing == 0 {
		e.self.narrow = false // the next pings say so
		e.followNarrow()
	}
}

// spare returns the credit that the key's tickets will leave. One that waits may be told
// so, and be repeated, before it is granted. Then its asker says what has become of it.
func (h *home) spare() int64 {
	owed := 3 * len(h.queue)
	for _, c := range h.callers {
		owed += len(c.places)
	}
	return max(0, h.credit-int64(owed))
}

// afford reports whether a recall of so many members may be made.
func (e *Engine) afford(h *home, members int, needed bool) bool {
	short := 2*int64(members) - h.spare()
	if short <= 0 {
		return true
	}
	if !needed || e.reserve.missing+2*short > 4*reservedRecalls*int64(members) {
		return false
	}
	e.reserve.missing, h.credit = e.reserve.missing+2*short, h.credit+short
	return true
}

// narrowShares is for a home whose reserve has run out. It asks every member to keep to
// shares that need no recall, on all keys, until the reserve is full again. More checks
// then wait, and the bound holds.
func (e *Engine) narrowShares(s *scratch) {
	e.self.narrow = true
	e.followNarrow()
	for _, p := range e.peers.list {
		if !p.away {
			e.ping(s, p)
			e.reserve.missing += 4
			e.reserve.narrowBy = max(e.reserve.narrowBy, s.now+p.overdueAfter())
		}
	}
}

// takeNarrow notes what a Ping or a Pong says of that.
func (e *Engine) takeNarrow(p *peer, m *wire.Message) {
	if m.Sent < p.narrowSent {
		return
	}
	p.narrowSent = m.Sent
	if p.narrow != m.Vitals.Narrow {
		p.narrow = m.Vitals.Narrow
		e.followNarrow()
	}
}

func (e *Engine) followNarrow() {
	e.narrow.Store(e.self.narrow || slices.ContainsFunc(e.peers.list, func(p *peer) bool { return p.narrow }))
}
