package accesslog

import (
	"bytes"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
)

const forwardedFor = "X-Forwarded-For"

// describe reads a request of one header as a running node would.
func describe(p *compiled.Policy, peer, header, value string) node.Request {
	return adapter.Describe(p, &http.Request{URL: &url.URL{}, RemoteAddr: peer, Header: http.Header{header: {value}}})
}

// clients finds each request's client, from the peer that the server logged and
// the address that the peer forwarded.
type clients struct {
	policy     *compiled.Policy
	trustsSome bool
	values     *values
	chosen     bool              // a flag names the client's field, so no other stands in for it
	forwarded  map[string]string // the client that a trusted peer's header names

	// These count requests, and are described in Log.
	untrusted, unforwarded, firstOfList int
}

func (c *clients) find(r *record) (string, error) {
	logged, header := r.text[fieldClient], r.text[fieldForwarded]
	switch {
	case len(logged) == 0 && (len(header) == 0 || c.chosen):
		return "", errNoPeer
	case len(logged) == 0:
		// Envoy's default format has only the header, at whose end Envoy puts its peer.
		header, logged = cutLast(header)
		if !isAddress(c.values.address(logged)) {
			return "", errClient
		}
	case bytes.IndexByte(logged, ',') >= 0:
		return c.fromList(logged)
	}
	peer := c.values.address(logged)
	if peer == "" {
		return "", errClient
	}
	if !r.named && c.policy.AddressHeader() != forwardedFor {
		header = nil
	}
	if len(header) == 0 && !c.trusts(peer) {
		return peer, nil
	}
	// Envoy logs the header as it sent it on, with the peer added.
	before, last := cutLast(header)
	if string(last) == peer {
		header = before
	}
	if c.trusts(peer) {
		return c.behind(peer, header), nil
	}
	if c.namesOthers(header, peer) {
		c.untrusted++
	}
	return peer, nil
}

// fromList reads an X-Forwarded-For that stands in the client's place, as Traefik logs it.
func (c *clients) fromList(list []byte) (string, error) {
	before, item := cutLast(list)
	if !c.trustsSome {
		item = list
	}
	client := c.values.address(item)
	switch {
	case client == "":
		return "", errClient
	case !c.trustsSome:
		c.firstOfList++
	case c.trusts(client) && c.policy.AddressHeader() == forwardedFor:
		client = c.behind(client, before)
	case c.trusts(client):
		c.unforwarded++
	}
	return client, nil
}

func (c *clients) trusts(peer string) bool {
	if !c.trustsSome {
		return false
	}
	addr, err := netip.ParseAddr(peer)
	return err == nil && c.policy.Trusts(addr)
}

// behind returns the client that a trusted peer speaks for, or else the peer.
func (c *clients) behind(peer string, header []byte) string {
	client, known := c.forwarded[string(header)]
	if !known {
		// The answer for a header that cannot be read is the peer, so it is not kept.
		named := describe(c.policy, peer, c.policy.AddressHeader(), string(header)).Addr
		if named.IsValid() && named.Unmap().String() != peer {
			client = named.Unmap().String()
		}
		if client != "" && len(c.forwarded) < maxShared {
			c.forwarded[string(header)] = client
		}
	}
	if client == "" {
		c.unforwarded++
		return peer
	}
	return client
}

// namesOthers reports whether a header ends in an address, and does not list the peer.
// If it does, the server has applied the header itself.
func (c *clients) namesOthers(header []byte, peer string) bool {
	for rest := header; len(rest) > 0; {
		var item []byte
		rest, item = cutLast(rest)
		if string(item) == peer {
			return false
		}
	}
	_, last := cutLast(header)
	return len(last) > 0 && isAddress(c.values.address(last))
}

func isAddress(s string) bool {
	_, err := netip.ParseAddr(s)
	return err == nil
}

// cutLast cuts the last item from a list with commas.
func cutLast(list []byte) (before, last []byte) {
	i := bytes.LastIndexByte(list, ',')
	return list[:max(i, 0)], bytes.TrimSpace(list[i+1:])
}
