package gossip

import "time"

// Rank says how fit a member is to be a key's home. Members that hear each other rank alike.
type Rank uint8

// The ranks, lowest first.
const (
	Unfit    Rank = iota // it is away or leaving, or has yet to be heard
	Starting             // it is not ready
	Fit
)

// View is the cluster as one member sees it at one time. It never changes.
type View struct {
	// Members is the live members, this one first.
	Members []Member
	// Reachable is how many of them are not beyond a partition. Expected is how many
	// members there would be without one.
	Reachable, Expected int64
}

// Member is one member in a View.
type Member struct {
	ID   ID
	Rank Rank
	// Away says that it has not answered for AwayAfter.
	Away bool
	// RoundTrip is how long it takes to know that an answer from it is late, in nanoseconds.
	// UsualTrip is how long an answer takes as a rule.
	RoundTrip, UsualTrip int64
}

// Ready reports whether this member is ready.
func (v *View) Ready() bool { return v.Members[0].Rank == Fit }

// View returns the latest view. It takes no lock.
func (g *Gossip) View() *View { return g.view.Load() }

// Members returns how many members are live, this one included.
func (g *Gossip) Members() int { return len(g.View().Members) }

// MemberIDs returns the live members, this one first.
func (g *Gossip) MemberIDs() (ids []ID) {
	for _, m := range g.View().Members {
		ids = append(ids, m.ID)
	}
	return ids
}

// Side returns how many members this one can reach, itself included, and how many
// there would be without a partition.
func (g *Gossip) Side() (reachable, expected int64) {
	v := g.View()
	return v.Reachable, v.Expected
}

// updateView follows every change of membership, rank or size. The caller holds mu.
func (g *Gossip) updateView() {
	self := Member{ID: g.cfg.ID, Rank: Starting}
	if g.ready {
		self.Rank = Fit
	}
	members := append(make([]Member, 0, 1+len(g.peers.list)), self)
	for _, p := range g.peers.list {
		p.viewed = p.rank()
		members = append(members, Member{ID: p.id, Rank: p.viewed, Away: p.away, RoundTrip: p.overdueAfter(), UsualTrip: p.rtt})
	}
	g.view.Store(&View{Members: members, Reachable: reachable(g.peers.list), Expected: g.size.expected})
	g.store.SetLag(time.Duration(min(len(g.peers.list), 3)) * g.cfg.SyncInterval)
}

func (p *peer) rank() Rank {
	switch {
	case p.away || p.leaving || !p.introduced:
		return Unfit
	case !p.vitals.Ready:
		return Starting
	}
	return Fit
}
