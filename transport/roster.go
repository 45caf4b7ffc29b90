package transport

import (
	"cmp"
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	maxLost = 64
	// startTimeSize is the length of the first field of a member's metadata.
	startTimeSize = 8
	// lostFor bounds the partition that heals with no seed on the other side.
	lostFor = 72 * time.Hour
	// byeGrace delays the warning of a loss, since news of a leave can overtake the goodbye.
	byeGrace = time.Second
)

type peer struct {
	Member
	addr    netip.AddrPort
	started int64 // Unix nanoseconds, by the peer's clock
}

// loss is a member that went with no goodbye.
type loss struct {
	id    uint64
	since time.Time
}

func memberName(id uint64) string { return strconv.FormatUint(id, 16) }

// nodeAddr is invalid if the node's address is.
func nodeAddr(n *memberlist.Node) netip.AddrPort {
	ip, _ := netip.AddrFromSlice(n.Addr)
	return netip.AddrPortFrom(ip.Unmap(), n.Port)
}

// roster is memberlist's delegate. memberlist lists a crashed member beside
// its successor at the same address; the roster shows only one of them.
type roster struct {
	self    peer
	meta    []byte // follows the start time
	handler Handler
	log     *logger
	arrived chan struct{} // signalled when a member comes into view

	// view is replaced, never changed, so that Send takes no lock.
	view atomic.Pointer[map[uint64]*peer]

	// Callbacks hold gate for reading, since memberlist makes them even after Shutdown.
	gate   sync.RWMutex
	closed bool

	mu     sync.Mutex       // taken after gate; serialises Joined and Gone
	listed map[uint64]*peer // alive to memberlist, and no goodbye seen
	lost   map[netip.AddrPort]loss
}

func newRoster(id uint64, addr netip.AddrPort, h Handler, log *logger) *roster {
	r := &roster{
		self:    peer{Member{id, addr.String()}, addr, time.Now().UnixNano()},
		handler: h, log: log,
		arrived: make(chan struct{}, 1),
		listed:  make(map[uint64]*peer),
		lost:    make(map[netip.AddrPort]loss),
	}
	r.view.Store(&map[uint64]*peer{})
	return r
}

func (r *roster) peers() map[uint64]*peer { return *r.view.Load() }

func (r *roster) members() []Member {
	members := []Member{r.self.Member}
	for _, p := range r.peers() {
		members = append(members, p.Member)
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

func (r *roster) at(addr netip.AddrPort) *peer {
	for _, p := range r.peers() {
		if p.addr == addr {
			return p
		}
	}
	return nil
}

// missing lists the addresses of members that failed and have no successor.
func (r *roster) missing() []netip.AddrPort {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.lost, func(_ netip.AddrPort, l loss) bool { return time.Since(l.since) > lostFor })
	return slices.Collect(maps.Keys(r.lost))
}

func (r *roster) isLost(addr netip.AddrPort) bool { return slices.Contains(r.missing(), addr) }

func (r *roster) forget(addr netip.AddrPort) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.lost, addr)
}

func (r *roster) close() {
	r.gate.Lock()
	defer r.gate.Unlock()
	r.closed = true
}

// update runs a change of the members, unless the roster is closed. Only a change may
// call show, hide and lose.
func (r *roster) update(change func()) {
	r.gate.RLock()
	defer r.gate.RUnlock()
	if r.closed {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *roster) show(p *peer) {
	if old := r.at(p.addr); old != nil {
		r.hide(old, "replaced")
	}
	delete(r.lost, p.addr)
	view := maps.Clone(r.peers())
	view[p.ID] = p
	r.view.Store(&view)
	r.log.debug("member joined", "member", memberName(p.ID), "addr", p.Addr)
	r.handler.Joined(p.Member)
	select {
	case r.arrived <- struct{}{}:
	default:
	}
}

func (r *roster) hide(p *peer, why string) {
	view := maps.Clone(r.peers())
	delete(view, p.ID)
	r.view.Store(&view)
	r.log.debug("member gone", "member", memberName(p.ID), "addr", p.Addr, "reason", why)
	r.handler.Gone(p.Member)
}

// NotifyJoin implements memberlist.EventDelegate.
func (r *roster) NotifyJoin(n *memberlist.Node) {
	id, err := strconv.ParseUint(n.Name, 16, 64)
	addr := nodeAddr(n)
	if err != nil || !addr.IsValid() || len(n.Meta) < startTimeSize || id == r.self.ID || addr == r.self.addr {
		return
	}
	p := &peer{Member{id, addr.String()}, addr, int64(binary.BigEndian.Uint64(n.Meta))}
	r.update(func() {
		r.listed[id] = p
		// News of a dead member can arrive after news of its successor.
		if rival := r.at(addr); rival == nil || rival.started <= p.started {
			r.show(p)
		}
	})
}

// NotifyPingComplete implements memberlist.PingDelegate. An answered probe
// proves who holds an address, even if a clock step made it seem the older.
func (r *roster) NotifyPingComplete(n *memberlist.Node, _ time.Duration, _ []byte) {
	if id, err := strconv.ParseUint(n.Name, 16, 64); err == nil {
		r.update(func() {
			if p := r.listed[id]; p != nil && r.peers()[id] == nil {
				r.show(p)
			}
		})
	}
}

// NotifyLeave implements memberlist.EventDelegate. A member that is still in view said no goodbye.
func (r *roster) NotifyLeave(n *memberlist.Node) {
	id, err := strconv.ParseUint(n.Name, 16, 64)
	if err != nil {
		return
	}
	r.update(func() {
		delete(r.listed, id)
		if p := r.peers()[id]; p != nil {
			r.lose(p)
		}
	})
}

// lose hides a member and keeps its address, to be tried again.
func (r *roster) lose(p *peer) {
	if len(r.lost) == maxLost {
		oldest := slices.MinFunc(slices.Collect(maps.Keys(r.lost)), func(a, b netip.AddrPort) int {
			return r.lost[a].since.Compare(r.lost[b].since)
		})
		delete(r.lost, oldest)
	}
	r.lost[p.addr] = loss{id: p.ID, since: time.Now()}
	r.hide(p, "failed")
	time.AfterFunc(byeGrace, func() {
		if r.isLost(p.addr) {
			r.log.warn("lost a member; still trying its address", "member", memberName(p.ID), "addr", p.Addr)
		}
	})
}

// bye takes a member's own word that it is leaving.
func (r *roster) bye(id uint64) {
	r.update(func() {
		maps.DeleteFunc(r.lost, func(_ netip.AddrPort, l loss) bool { return l.id == id })
		delete(r.listed, id)
		if p := r.peers()[id]; p != nil {
			r.hide(p, "left")
		}
	})
}

// NotifyMsg implements memberlist.Delegate.
func (r *roster) NotifyMsg(msg []byte) {
	r.gate.RLock()
	defer r.gate.RUnlock()
	if !r.closed {
		r.handler.Receive(msg)
	}
}

// NodeMeta implements memberlist.Delegate.
func (r *roster) NodeMeta(int) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(r.self.started)), r.meta...)
}

// The rest of memberlist's delegate interfaces is unused.

func (*roster) NotifyUpdate(*memberlist.Node)   {}
func (*roster) AckPayload() []byte              { return nil }
func (*roster) GetBroadcasts(int, int) [][]byte { return nil }
func (*roster) LocalState(bool) []byte          { return nil }
func (*roster) MergeRemoteState([]byte, bool)   {}
