package accesslog

import (
	"net/netip"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
)

const forwardedFor = "X-Forwarded-For"

// clients finds each request's client, from the peer that the server logged and
// the address that the peer forwarded.
type clients struct {
	policy *compiled.Policy
	values *values
	chosen bool // a flag names the client's field, so no other stands in for it
	log    *Log // which counts the doubtful cases
}

func (c *clients) find(r *record) (string, error) {
	logged, header := r.text[fieldClient], r.text[fieldForwarded]
	switch {
	case logged == "" && (header == "" || c.chosen):
		return "", errNoPeer
	case logged == "":
		// Envoy's default format has only the header, at whose end Envoy puts its peer.
		header, logged = cutLast(header)
		if !isAddress(c.values.address(logged)) {
			return "", errClient
		}
	case strings.Contains(logged, ","):
		return c.fromList(logged)
	}
	peer := c.values.address(logged)
	if peer == "" {
		return "", errClient
	}
	if !r.named && c.policy.Clients.AddressHeader != forwardedFor {
		header = ""
	}
	if header == "" && !c.trusts(peer) {
		return peer, nil
	}
	// Envoy logs the header as it sent it on, with the peer added.
	before, last := cutLast(header)
	if last == peer {
		header = before
	}
	if c.trusts(peer) {
		return c.behind(peer, header), nil
	}
	if c.namesOthers(header, peer) {
		c.log.Untrusted++
	}
	return peer, nil
}

// fromList reads an X-Forwarded-For that stands in the client's place, as Traefik logs it.
func (c *clients) fromList(list string) (string, error) {
	before, item := cutLast(list)
	if !c.policy.TrustsProxies() {
		item = list
	}
	client := c.values.address(item)
	switch {
	case client == "":
		return "", errClient
	case !c.policy.TrustsProxies():
		c.log.FirstOfList++
	case c.trusts(client) && c.policy.Clients.AddressHeader == forwardedFor:
		client = c.behind(client, before)
	case c.trusts(client):
		c.log.Unforwarded++
	}
	return client, nil
}

func (c *clients) trusts(peer string) bool {
	if !c.policy.TrustsProxies() {
		return false
	}
	addr, err := netip.ParseAddr(peer)
	return err == nil && c.policy.Trusts(addr)
}

// behind returns the client that a trusted peer speaks for, or else the peer.
func (c *clients) behind(peer, header string) string {
	proxy := netip.MustParseAddr(peer) // it is trusted, so it is an address
	client := adapter.Forwarded(c.policy, proxy, header)
	if client == proxy {
		c.log.Unforwarded++
		return peer
	}
	return c.values.intern(client.String())
}

// namesOthers reports whether a header ends in an address, and does not list the peer.
// If it does, the server has applied the header itself.
func (c *clients) namesOthers(header string, peer string) bool {
	for item := range strings.SplitSeq(header, ",") {
		if strings.TrimSpace(item) == peer {
			return false
		}
	}
	_, last := cutLast(header)
	return isAddress(c.values.address(last))
}

func isAddress(s string) bool {
	_, err := netip.ParseAddr(s)
	return err == nil
}

// cutLast cuts the last item from a list with commas.
func cutLast(list string) (before, last string) {
	i := strings.LastIndexByte(list, ',')
	return list[:max(i, 0)], strings.TrimSpace(list[i+1:])
}
