package engine

import (
	"sync"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// self is this replica's name in its own counters.
const self = crdt.FirstReplica

// manyNames is how many names may pile up, at one for each start of any peer,
// before the sweep looks for those that no counter uses.
const manyNames = 1024

// names maps replica IDs to the short names that counters store.
type names struct {
	mu    sync.Mutex
	byID  map[ID]crdt.Replica
	slots []nameSlot // by name
	free  []crdt.Replica
}

type nameSlot struct {
	id     ID
	unused uint8 // whole sweeps since the name was last seen
}

func (n *names) init(id ID) {
	n.byID = map[ID]crdt.Replica{id: self}
	for derived := range self {
		n.slots = append(n.slots, nameSlot{id: ID(derived)})
	}
	n.slots = append(n.slots, nameSlot{id: id})
}

// name returns the name for an ID. It fails for a derived slot that this release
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
	case len(n.slots) > int(crdt.LastReplica):
		return 0, false
	default:
		r, n.slots = crdt.Replica(len(n.slots)), append(n.slots, nameSlot{})
	}
	if n.slots[r] = (nameSlot{id: id}); !ok {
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
		dst = append(dst, wire.Cell{Slice: c.Slice, Replica: n.slots[owner].id, Refunds: refunds, Count: c.Count})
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
		n.slots[owner].unused = 0
	}
}

// recycle ends a sweep that marked every name in use. It waits for a second one
// before it frees a name, which a merge may have looked up and not yet stored.
func (n *names) recycle() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for r := self + 1; int(r) < len(n.slots); r++ {
		slot := &n.slots[r]
		if slot.id == 0 {
			continue
		}
		if slot.unused++; slot.unused > 2 {
			delete(n.byID, slot.id)
			*slot, n.free = nameSlot{}, append(n.free, r)
		}
	}
}
