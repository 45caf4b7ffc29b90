package crdt

// Replica names one column of a G-counter. It is a short local name: the caller
// maps it to whatever identifies a replica across the cluster.
type Replica uint16

// The columns below FirstReplica belong to no one replica. Each holds a figure
// that any replica can derive from the others, so max is still the right merge.
const (
	// Sealed is a floor under the sum of the replicas' charges in the slice.
	Sealed Replica = iota
	// Forgiven is taken off the slice, because its usage was reset.
	Forgiven
	// SealedRefunds is a floor under the sum of their refunds.
	SealedRefunds
	// Debt is usage that was moved here from an earlier slice. It is found in stored
	// counts, and nothing adds to it.
	Debt
	// Inherited is the charges of the key's counters that have other slices, and
	// InheritedRefunds is their refunds.
	Inherited
	InheritedRefunds

	// FirstReplica is the lowest name that a real replica may have.
	FirstReplica
	// LastReplica is the highest name that a real replica may have.
	LastReplica Replica = refundBit - 1

	refundBit = 1 << 15
)

// Refunds returns the column that counts what r has given back. A G-counter
// cannot go down, so a refund is a second count that is subtracted.
func (r Replica) Refunds() Replica { return r | refundBit }

// Owner returns the replica that writes the column, and whether the column counts
// its refunds.
func (r Replica) Owner() (owner Replica, refunds bool) {
	return r &^ refundBit, r&refundBit != 0
}

// plain reports whether the column simply adds to its slice.
func (r Replica) plain() bool {
	return r == Debt || r == Inherited || r >= FirstReplica && r <= LastReplica
}

// Cell is the count of one column in one slice: the unit that replicas exchange.
type Cell struct {
	Slice   int64
	Replica Replica
	Count   int64
}
