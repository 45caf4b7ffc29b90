package gossip

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Counts can be lost in bulk only when no member is left. So each start of the whole cluster
// is noted in a document, with the latest snapshot from before it that any member has read.
// Unless the last member wrote that snapshot as it stopped, the time between the two is a gap.
const (
	startPrefix = "start/"
	// stopDocument marks a final snapshot. It has always expired, so no reader keeps it.
	stopDocument = "stop"
	// startLife outlasts the previous period of the longest budget.
	startLife = 2 * int64(bucket.MaxWindow)
	// maxStarts keeps a node that crashes again and again from filling the documents.
	maxStarts = 64
)

// save says how far a snapshot goes.
type save struct {
	// At is when it was begun, or 0 for no snapshot.
	At int64 `json:"at"`
	// Final says that nothing was counted after it.
	Final bool `json:"final,omitempty"`
}

// unreadable stands for a snapshot that could not be read, and so covers no time.
var unreadable = save{At: 1}

// start is one start of the whole cluster.
type start struct {
	name string
	At   int64 `json:"at"`
	From save  `json:"from"`
	// Joined says that it stands for several starts, so that no one snapshot narrows it.
	Joined bool `json:"joined,omitempty"`
}

func (st *start) whole() bool { return st.From.At == 0 || st.From.Final }

// take reports whether a snapshot is a later one to have started from.
func (st *start) take(s save) bool {
	if st.Joined || s.At <= st.From.At || s.At >= st.At {
		return false
	}
	st.From = s
	return true
}

// history is what this replica knows of the times before and after it ran.
type history struct {
	saves      []save // of the snapshots that it has read
	unreadable bool   // there was one that it could not read
	readyAt    int64  // by Time, or 0
	ownStart   string // the name of the start that it has noted
	inherited  bool   // it has copied the table of a member that was ready
	// These are set once it has stopped: see NoteStop.
	stopped, heir, final bool
}

// Gap is a time, by the store's Time, from which counts may be missing.
type Gap struct {
	// From is 0 if it is not known.
	From, To int64
}

// Gaps returns the gaps that any member has found, oldest first.
func (g *Gossip) Gaps() (gaps []Gap) {
	for _, st := range g.starts() {
		if !st.whole() {
			// A snapshot lacks what the peers had yet to send.
			gaps = append(gaps, Gap{From: max(0, st.From.At-int64(g.cfg.SyncInterval)), To: st.At})
		}
	}
	return gaps
}

// starts returns the cluster's starts, oldest first.
func (g *Gossip) starts() (starts []start) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name, d := range g.docs.byName {
		st := start{name: name}
		if strings.HasPrefix(name, startPrefix) && json.Unmarshal(d.Value, &st) == nil {
			starts = append(starts, st)
		}
	}
	slices.SortFunc(starts, func(a, b start) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.name, b.name)) })
	return starts
}

func (g *Gossip) past() history {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.history
}

// Inherited reports whether this member has copied the table of one that was ready.
func (g *Gossip) Inherited() bool { return g.past().inherited }

// NoteUnreadable says that there was a snapshot, and that it could not be read.
func (g *Gossip) NoteUnreadable() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.history.unreadable = true
}

// NoteStart notes a start of the whole cluster, unless this member has inherited its table.
// A member that keeps snapshots calls it once, just before it is ready. It writes none before.
func (g *Gossip) NoteStart(now int64) error {
	past := g.past()
	if past.inherited {
		return nil
	}
	clock := g.store.Time(now)
	// The name is the member's, as two may start in one instant.
	st := start{name: startPrefix + strconv.FormatUint(g.cfg.ID, 16), At: clock}
	if past.unreadable {
		st.From = unreadable
	}
	for _, s := range past.saves {
		st.take(s)
	}
	if earlier := g.starts(); len(earlier) >= maxStarts {
		st.replace(earlier)
	}
	g.mu.Lock()
	g.history.ownStart = st.name
	g.mu.Unlock()
	return g.putStart(now, st)
}

// replace takes the place of the oldest start that lost nothing. Failing that it takes the
// latest's, and the two gaps become one.
func (st *start) replace(earlier []start) {
	if i := slices.IndexFunc(earlier, func(e start) bool { return e.whole() }); i >= 0 {
		st.name = earlier[i].name
		return
	}
	latest := earlier[len(earlier)-1]
	st.name = latest.name
	st.From = latest.From
	st.Joined = true
}

func (g *Gossip) putStart(now int64, st start) error {
	value, _ := json.Marshal(st) // numbers cannot fail
	return g.Put(now, st.name, value, st.At+startLife)
}

// NarrowGaps adds what this member knows to the cluster's starts. It is repeated, since the
// last write of a document wins, and may be by a member that knew less.
func (g *Gossip) NarrowGaps(now int64) {
	past := g.past()
	if past.readyAt == 0 {
		return
	}
	for _, st := range g.starts() {
		news := false
		for _, s := range past.saves {
			news = st.take(s) || news
		}
		// A member that was ready before shows that it was no start of the whole cluster.
		if past.readyAt < st.At && st.name != past.ownStart {
			news = st.take(save{At: st.At - 1, Final: true}) || news
		}
		if news {
			_ = g.putStart(now, st) // it fails only while the documents are full, and is tried again
		}
	}
}

// NoteStop is for a member that has left. If a peer that stays has its counts, it has an heir.
// If none is missing, and every peer is leaving and has given it all, its snapshots are final from now on.
func (g *Gossip) NoteStop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	h := &g.history
	h.stopped = true
	h.heir = slices.ContainsFunc(g.peers.list, func(p *peer) bool { return p.released && p.vitals.Ready && !p.leaving })
	h.final = reachable(g.peers.list) >= g.size.expected && !slices.ContainsFunc(g.peers.list, func(p *peer) bool {
		o := g.stream.origin(p.id)
		return !p.leaving || o.have < o.known
	})
}

// HasHeir reports whether another member saves, or has saved, the counts of this one, which has stopped.
func (g *Gossip) HasHeir() bool { return g.past().heir }

// noteSave takes in the first chunk of a snapshot that has been merged. The caller holds mu.
func (g *Gossip) noteSave(s save, positions []wire.Position) {
	h := &g.history
	switch {
	case h.readyAt == 0 || s.At < h.readyAt:
		h.saves = append(h.saves, s)
	case h.stopped && s.Final:
		// A member that stopped beside this one has written first.
		h.final = true
		theirs := make(map[ID]int64)
		for _, pos := range positions {
			theirs[pos.Origin] = pos.Seq
		}
		h.heir = !slices.ContainsFunc(g.stream.origins, func(o *origin) bool { return theirs[o.id] < o.have })
	}
}
