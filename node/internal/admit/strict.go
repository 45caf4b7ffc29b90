package admit

// A strict limit has no share, no overdraft and no passing over, and its deadline refuses.
// That leaves two ways to exceed it: a key moves to a home that lacks the last one's grants
// (rollcall.go), or a home dies with counts that only it has, which this file prevents.

// backUp sends what a home has admitted of a strict key to the member that would take its place.
func (a *Admission) backUp(k *contest, heard *claim) {
	self := a.homes.self()
	if !k.entry.Limit().Shape.Strict || heard.from != self.ID || heard.Spent == k.backedUp {
		return
	}
	k.backedUp = heard.Spent
	if next := a.homes.first(k.entry.Key(), func(m *member) bool { return m == self }); next != nil {
		a.outbox.add(next.ID, a.store.OwnCells(k.entry, 0))
	}
}
