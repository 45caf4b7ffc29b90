package adapter

import (
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
)

// addressFault says why a request is counted under an address that is not its client's.
type addressFault uint8

const (
	noFault addressFault = iota
	untrustedProxy
	unreadableHeader
	missingHeader
	noPeer
)

// addressForm is the way that a header gives addresses.
type addressForm uint8

const (
	formSingle    addressForm = iota // one address
	formWithPort                     // one address, always with a port, and IPv6 with no brackets
	formList                         // an address for each hop
	formForwarded                    // RFC 7239: an element for each hop
)

func formOf(header string) addressForm {
	switch header {
	case "X-Forwarded-For":
		return formList
	case "Forwarded":
		return formForwarded
	case "Cloudfront-Viewer-Address":
		return formWithPort
	}
	return formSingle
}

// clientAddr returns the client's address or, with a fault, that of the nearest proxy.
func clientAddr(p *compiled.Policy, r *http.Request) (netip.Addr, addressFault) {
	peer, values := ParsePeer(r.RemoteAddr), r.Header[p.Clients.AddressHeader]
	switch {
	case !peer.IsValid():
		return peer, noPeer
	case len(values) == 0 && len(r.Header["X-Forwarded-For"]) == 0: // a client's own request, or a proxy's health check
		return peer, noFault
	case !p.Trusts(peer):
		return peer, untrustedProxy
	case len(values) == 0:
		return peer, missingHeader
	}
	return forwardedAddr(p, peer, values)
}

// Forwarded returns the client that a trusted peer names in one line of the policy's
// address header. A line that cannot be read gives the nearest proxy.
func Forwarded(p *compiled.Policy, peer netip.Addr, line string) netip.Addr {
	addr, _ := forwardedAddr(p, peer, []string{line})
	return addr
}

// forwardedAddr reads the lines, at least one, of a trusted peer's address header.
func forwardedAddr(p *compiled.Policy, peer netip.Addr, values []string) (netip.Addr, addressFault) {
	form := formOf(p.Clients.AddressHeader)
	if form == formList || form == formForwarded {
		return form.firstUntrusted(p, peer, values)
	}
	addr, ok := form.parse(values[len(values)-1])
	if !ok {
		return peer, unreadableHeader
	}
	return addr, noFault
}

// firstUntrusted reads hops from the right, since a client can forge those on the left.
// If all are trusted, the client is the one that the peer saw. It allocates nothing, and
// reads no hop beyond the client's.
func (f addressForm) firstUntrusted(p *compiled.Policy, peer netip.Addr, lines []string) (netip.Addr, addressFault) {
	nearest, hops := peer, 0
	for i, line := range slices.Backward(lines) {
		for end := len(line); end >= 0; hops++ {
			comma := strings.LastIndexByte(line[:end], ',')
			addr, ok := f.parse(line[comma+1 : end])
			switch {
			case !ok:
				return nearest, unreadableHeader
			case !p.Trusts(addr):
				// A private address that forwards for others is a proxy which the list has
				// missed. A public one may as well be a client that forges the header.
				if forwards := comma >= 0 || i > 0; forwards && addr.IsPrivate() {
					return addr, untrustedProxy
				}
				return addr, noFault
			case hops == 0:
				nearest = addr
			}
			end = comma
		}
	}
	return nearest, noFault
}

// parse reads one hop.
func (f addressForm) parse(text string) (netip.Addr, bool) {
	if f == formForwarded {
		text = forParameter(text)
	}
	text = strings.TrimSpace(text)
	// 2001:db8::1:443 is an address with or without its last group, and only the header tells which.
	first, second := bareAddr, addrBeforePort
	if f == formWithPort {
		first, second = second, first
	}
	addr := first(text)
	if !addr.IsValid() {
		addr = second(text)
	}
	addr = addr.Unmap().WithZone("")
	return addr, addr.IsValid() && !addr.IsUnspecified()
}

// forParameter returns the value of for= in an element of Forwarded.
func forParameter(element string) string {
	for pair := range strings.SplitSeq(element, ";") {
		name, value, _ := strings.Cut(pair, "=")
		if strings.EqualFold(strings.TrimSpace(name), "for") {
			return strings.Trim(value, "\" \t")
		}
	}
	return ""
}

// bareAddr reads an address with no port, and gives the zero address for anything else.
func bareAddr(text string) netip.Addr {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	addr, _ := netip.ParseAddr(text)
	return addr
}

// addrBeforePort also takes the ports that RFC 7239 lets a proxy hide, such as _a.
func addrBeforePort(text string) netip.Addr {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 {
		return netip.Addr{}
	}
	port := text[colon+1:]
	_, err := strconv.ParseUint(port, 10, 16)
	if err != nil && !strings.HasPrefix(port, "_") {
		return netip.Addr{}
	}
	return bareAddr(text[:colon])
}

// ParsePeer reads an address with or without a port, such as a RemoteAddr. Any other
// text, such as a Unix socket's peer, gives the zero address.
func ParsePeer(remote string) netip.Addr {
	if peer, err := netip.ParseAddrPort(remote); err == nil {
		return peer.Addr()
	}
	return bareAddr(remote)
}
