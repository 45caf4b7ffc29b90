// Package crdt holds the replicated state of one key: a G-counter for each
// slice of time.
//
// Merge is commutative, associative and idempotent, so replicas that have seen
// the same cells hold the same counts, in whatever order and however often the
// cells arrived. Expire and Seal discard state, and the guarantee ends there:
// the caller must not merge cells into a slice that it has expired, and a cell
// that first arrives after its slice was sealed may go uncounted. No cell is
// ever counted twice.
//
// The package has no clock and no lock. A slice is only a number.
package crdt
