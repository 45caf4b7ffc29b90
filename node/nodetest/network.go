package nodetest

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/transport"
)

// network carries messages between the nodes, in order and with no loss. Handlers run
// on the machine's goroutine.
type network struct {
	machine *machine
	// ports is those of the members. Only the machine's goroutine replaces it.
	ports atomic.Pointer[[]*port]
}

// port is a node's host.Network.
type port struct {
	host.Member
	network *network
	addr    string
	joined  chan struct{}
}

func (nw *network) members() []*port { return *nw.ports.Load() }

func (nw *network) addrs() (all []string) {
	for _, p := range nw.members() {
		all = append(all, p.addr)
	}
	return all
}

func (nw *network) idle() bool {
	return !slices.ContainsFunc(nw.members(), func(p *port) bool { return !p.Idle() })
}

// announce changes the members on the machine's goroutine, after the messages that are
// under way, and waits for that.
func (nw *network) announce(change func()) {
	done := make(chan struct{})
	nw.machine.do(func() {
		change()
		close(done)
	})
	<-done
}

func (p *port) member() transport.Member { return transport.Member{ID: p.ID, Addr: p.addr} }

func (p *port) join() {
	p.network.announce(func() {
		peers := p.network.members()
		p.network.ports.Store(new(append(slices.Clone(peers), p)))
		for _, peer := range peers {
			peer.Handler.Joined(p.member())
			p.Handler.Joined(peer.member())
		}
		close(p.joined)
	})
}

func (p *port) Close(context.Context) error {
	if !slices.Contains(p.network.members(), p) {
		return nil
	}
	p.network.announce(func() {
		peers := slices.DeleteFunc(slices.Clone(p.network.members()), func(peer *port) bool { return peer == p })
		p.network.ports.Store(&peers)
		for _, peer := range peers {
			peer.Handler.Gone(p.member())
		}
	})
	return nil
}

func (p *port) Send(to uint64, msg []byte) error { return p.SendReliable(to, bytes.Clone(msg)) }

func (p *port) SendReliable(to uint64, msg []byte) error {
	p.network.machine.do(func() {
		for _, peer := range p.network.members() {
			if peer.ID == to {
				peer.Handler.Receive(msg)
			}
		}
	})
	return nil
}

// Drain has nothing to do: the clock moves only once every message has been delivered.
func (p *port) Drain(<-chan struct{}) {}

func (p *port) SeedsTried() <-chan struct{} { return p.joined }

func (p *port) Addr() string { return p.addr }

func (p *port) Members() (all []transport.Member) {
	for _, peer := range p.network.members() {
		all = append(all, peer.member())
	}
	return all
}

func (p *port) Stats() transport.Stats { return transport.Stats{} }
