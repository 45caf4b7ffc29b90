package engine

import (
	"math"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// reportLife is how long a peer's report is heeded, which is ample for the stream
// to bring the counts that it told of. A longer hold or sync interval extends it.
const reportLife = time.Second

// hot is the state of a key that members contend for. None of it is replicated:
// waiting demand stays out of the counters, and expires.
type hot struct {
	reports []report
	// The sums over reports, which hold until recountAt.
	hidden    int64 // counts that peers have told of and that have not arrived
	claimed   int64 // demand that waits at peers
	lapsed    int64 // demand that has been decided, with an outcome not yet heard
	recountAt int64
	spill     spill

	waiting    int64        // demand that waits here
	claims     []wire.Claim // the part of it that has been asked for
	turnedAway int64        // demand refused at once while that waits
	freeSpent  int64        // all that was admitted without a round
	knownUntil int64
	pins       int // waiters and rounds that point at the entry
}

// report is the latest that one peer has said about a key.
type report struct {
	wire.Report
	peer     ID
	replica  crdt.Replica
	sent     int64 // by the peer's clock
	arrived  int64 // how much of what it has spent is in the counter
	liveTill int64 // its claims have been decided by then
	expires  int64
}

// hidden is what the peer has spent that is not in the counter.
func (r *report) hidden() int64 { return min(r.Omitted, max(0, r.Spent-r.arrived)) }

// claimed returns the peer's demand in rounds that come before the given one.
// Counts beyond those it reported are claims that it has granted since.
func (r *report) claimed(stamp int64, by ID) (sum int64) {
	for _, c := range r.Claims {
		if c.Stamp < stamp || c.Stamp == stamp && r.peer < by {
			sum = crdt.Sum(sum, c.Amount)
		}
	}
	return max(0, sum-max(0, r.arrived-r.Spent))
}

func (en *entry) heat() *hot {
	if en.hot == nil {
		en.hot = &hot{recountAt: math.MaxInt64}
	}
	return en.hot
}

// take keeps a peer's report, unless it has a later one.
func (h *hot) take(now int64, r report) {
	i := slices.IndexFunc(h.reports, func(old report) bool { return old.peer == r.peer })
	if i < 0 {
		i, h.reports = len(h.reports), append(h.reports, report{})
	}
	if old := &h.reports[i]; r.sent > old.sent {
		r.Claims = append(old.Claims[:0], r.Claims...)
		*old = r
		h.recount(now)
		h.spill.until = 0
	}
}

// merged notes that a cell has grown by some amount. Summing the counter instead
// would take slices that have since been let go for counts yet to arrive.
func (h *hot) merged(cell crdt.Cell, by int64) {
	owner, refunds := cell.Replica.Owner()
	if h.spill.until = 0; refunds {
		by = -by
	}
	for i := range h.reports {
		if r := &h.reports[i]; r.replica == owner && cell.Slice >= r.From {
			r.arrived, h.recountAt = r.arrived+by, 0
			return
		}
	}
}

func (h *hot) recount(now int64) {
	h.reports = slices.DeleteFunc(h.reports, func(r report) bool { return now >= r.expires })
	h.hidden, h.claimed, h.lapsed, h.recountAt = 0, 0, 0, math.MaxInt64
	for i := range h.reports {
		r := &h.reports[i]
		h.hidden = crdt.Sum(h.hidden, r.hidden())
		h.recountAt = min(h.recountAt, r.expires)
		switch claimed := r.claimed(math.MaxInt64, 0); {
		case claimed == 0:
		case now < r.liveTill:
			h.claimed, h.recountAt = crdt.Sum(h.claimed, claimed), min(h.recountAt, r.liveTill)
		default:
			h.lapsed = crdt.Sum(h.lapsed, claimed)
		}
	}
}

// promised is what comes before a new request and is not in the counter.
func (en *entry) promised(now int64, r *bucket.Reading) int64 {
	h := en.hot
	if h == nil {
		return 0
	}
	h.refresh(now)
	return crdt.Sum(en.lessSpill(crdt.Sum(h.hidden, h.claimed), r), h.waiting)
}

// hidden is how much the counts that have not arrived would add to the usage.
func (en *entry) hidden(now int64, r *bucket.Reading) int64 {
	en.hot.refresh(now)
	return en.lessSpill(en.hot.hidden, r)
}

func (h *hot) refresh(now int64) {
	if now >= h.recountAt {
		h.recount(now)
	}
}

// ahead is the claims that come before a round, of those that were live at the
// given time. Self is this replica, and by is the asker.
func (h *hot) ahead(at, stamp int64, self, by ID) int64 {
	own := report{peer: self, Report: wire.Report{Claims: h.claims}}
	sum := own.claimed(stamp, by)
	for i := range h.reports {
		r := h.reports[i]
		if r.peer == by && len(r.Claims) == maxReportClaims {
			// The round's own claim may have been folded into the last.
			r.Claims = r.Claims[:maxReportClaims-1]
		}
		if at < r.liveTill {
			sum = crdt.Sum(sum, r.claimed(stamp, by))
		}
	}
	return sum
}

// claimsSince reports whether a peer has a claim with the given stamp or a later one.
func (h *hot) claimsSince(peer ID, stamp int64) bool {
	return slices.ContainsFunc(h.reports, func(r report) bool {
		return r.peer == peer && len(r.Claims) > 0 && r.Claims[len(r.Claims)-1].Stamp >= stamp
	})
}

// spenders counts this replica and the peers that have lately spent or claimed.
func (h *hot) spenders() int64 {
	n := int64(1)
	for i := range h.reports {
		if r := &h.reports[i]; r.Spent > 0 || len(r.Claims) > 0 {
			n++
		}
	}
	return n
}

// contended reports whether a peer has lately pushed or asked about the key.
func (h *hot) contended(now int64) bool {
	return h != nil && slices.ContainsFunc(h.reports, func(r report) bool {
		return now < r.expires && (r.Spent > 0 || len(r.Claims) > 0)
	})
}

// cold reports whether the state can be dropped.
func (h *hot) cold(now int64) bool {
	h.recount(now)
	return h.pins == 0 && len(h.reports) == 0 && now >= h.knownUntil
}
