package gossip

import (
	"cmp"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Clouds charge for traffic between zones. So a sync's batches go to one member of each
// other zone, its relay, which passes them on there. Heads and acks still go straight to
// each peer, so no relay can confirm anything, and one that fails costs only a repair.

// chooseRelays returns the relay of each other zone for one sync. A zone has none if no
// member of it is fit, and then each is sent the batches. The caller holds mu.
func (g *Gossip) chooseRelays(now int64, peers []*peer, batches [][]byte) map[string]*peer {
	if g.cfg.OwnZone == "" || len(batches) == 0 {
		return nil
	}
	relays := make(map[string]*peer)
	for _, p := range peers {
		zone := p.vitals.Zone
		if zone == "" || zone == g.cfg.OwnZone || !p.vitals.Ready || p.silent(now) {
			continue
		}
		if relays[zone] == nil || p.relaysBetter(relays[zone]) {
			relays[zone] = p
		}
	}
	for _, p := range relays {
		p.relayedAt = now
	}
	return relays
}

// relaysBetter prefers a peer that answers, and then the one whose turn it is. Turns
// spread the work, and a broken link inside a zone delays only some of the syncs.
func (p *peer) relaysBetter(other *peer) bool {
	return cmp.Or(cmp.Compare(p.unanswered, other.unanswered), cmp.Compare(p.relayedAt, other.relayedAt)) < 0
}

// relay sends the batch in a Relay to the rest of this replica's zone.
func (g *Gossip) relay(s *step, from *peer) {
	neighbours := make([]*peer, 0, 32)
	for _, p := range g.peers.list {
		if p != from && p.vitals.Zone != "" && p.vitals.Zone == g.cfg.OwnZone {
			neighbours = append(neighbours, p)
		}
	}
	g.send(s, &wire.Message{Kind: wire.Relayed, Origin: from.id, Seq: s.in.Seq, Payload: s.in.Payload}, neighbours...)
}

// onRelayed takes a batch that has been passed on. One whose origin is not yet known
// here is left to repair.
func (g *Gossip) onRelayed(s *step) {
	if o := g.stream.byID[s.in.Origin]; o != nil {
		g.takeBatch(s, o)
	}
}
