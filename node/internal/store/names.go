package store

import (
	"sync"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// These are this replica's names in its own counters. The second is for what it settles
// of carried receipts: see carry.go.
const (
	self    = crdt.FirstReplica
	settler = self + 1
)

// settlerOf returns the ID of a replica's second column.
func settlerOf(id ID) ID { return id ^ 1<<63 }

// manyNames is how many names may pile up, at one for each start of any peer,
// before the sweep looks for those that no counter uses.
const manyNames = 1024

// names maps replica IDs to the short names that counters store.
type names struct {
	mu      sync.Mutex
	byID    map[ID]crdt.Replica
	holders []holder // by name
	free    []crdt.Replica
}

type holder struct {
	id     ID
	unused uint8 // whole sweeps since the name was last seen
}

func (n *names) init(id ID) {
	n.byID = map[ID]crdt.Replica{id: self, settlerOf(id): settler}
	for derived := range self {
		n.holders = append(n.holders, holder{id: ID(derived)})
	}
	n.holders = append(n.holders, holder{id: id}, holder{id: settlerOf(id)})
}

// name returns the name for an ID. It fails for a derived column that this release
// does not know, and if every name is in use.
func (n *names) name(id ID) (crdt.Replica, bool) {
	if id < wire.FirstID {
		return crdt.Replica(id), id < ID(self)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	r, ok := n.byID[id]
	switch {
	case ok:
	case len(n.free) > 0:
		r, n.free = n.free[len(n.free)-1], n.free[:len(n.free)-1]
	case len(n.holders) > int(crdt.LastReplica):
		return 0, false
	default:
		r, n.holders = crdt.Replica(len(n.holders)), append(n.holders, holder{})
	}
	n.holders[r] = holder{id: id}
	if !ok {
		n.byID[id] = r
	}
	return r, true
}

// toWire appends cells with their replicas' IDs.
func (n *names) toWire(dst []wire.Cell, cells []crdt.Cell) []wire.Cell {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range cells {
		owner, refunds := c.Replica.Owner()
		dst = append(dst, wire.Cell{Slice: c.Slice, Replica: n.holders[owner].id, Refunds: refunds, Count: c.Count})
	}
	return dst
}

func (n *names) crowded() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.byID) > manyNames
}

func (n *names) mark(used []crdt.Replica) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range used {
		owner, _ := r.Owner()
		n.holders[owner].unused = 0
	}
}

// recycle ends a sweep that marked every name in use. It waits for a second one
// before it frees a name, which a merge may have looked up and not yet stored.
func (n *names) recycle() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for r := settler + 1; int(r) < len(n.holders); r++ {
		h := &n.holders[r]
		if h.id == 0 {
			continue
		}
		h.unused++
		if h.unused > 2 {
			delete(n.byID, h.id)
			*h, n.free = holder{}, append(n.free, r)
		}
	}
}
