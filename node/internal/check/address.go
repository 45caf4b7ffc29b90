package check

import (
	"net/netip"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// In these ranges an address stands for an IPv4 client, so one prefix holds many
// unrelated clients.
var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")    // RFC 6052
	translated = netip.MustParsePrefix("::ffff:0:0:0/96") // RFC 2765
	compatible = netip.MustParsePrefix("::/96")           // RFC 4291
	teredo     = netip.MustParsePrefix("2001::/32")       // RFC 4380: the IPv4 address is inverted
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")  // RFC 8215: its place is the operator's choice
)

// embedded returns the IPv4 client that an IPv6 address stands for, or else the
// address. Pooled says that the address's prefix is not one client's.
//
// Only a public IPv4 address is believed. A private one may be anybody's, and must
// not gain what the policy gives to the service's own network.
func embedded(addr netip.Addr) (client netip.Addr, pooled bool) {
	if !addr.Is6() {
		return addr, false
	}
	b := addr.As16()
	switch {
	case nat64.Contains(addr), translated.Contains(addr):
	case compatible.Contains(addr) && b[12] != 0:
	case teredo.Contains(addr):
		b[12], b[13], b[14], b[15] = ^b[12], ^b[13], ^b[14], ^b[15]
	default:
		return addr, localNAT64.Contains(addr)
	}
	if v4 := netip.AddrFrom4([4]byte(b[12:])); v4.IsGlobalUnicast() && !v4.IsPrivate() {
		return v4, true
	}
	return addr, true
}

// Group returns the addresses that count as one client with addr. For IPv6 that is
// a prefix, since one client owns all of it.
func (r *Rules) Group(addr netip.Addr) netip.Prefix {
	client, pooled := embedded(addr)
	if pooled || !client.Is6() {
		return netip.PrefixFrom(client, client.BitLen())
	}
	prefix, _ := client.Prefix(r.policy.Clients.IPv6Prefix) // the policy's length is valid
	return prefix
}

// AddressSubject returns the subject of an address's group.
func (r *Rules) AddressSubject(addr netip.Addr) Subject { return r.addressSubject(addr, 0) }

func (r *Rules) addressSubject(addr netip.Addr, now int64) Subject {
	if addr.Is6() {
		addr = r.Group(addr).Addr()
	}
	var digest policy.TokenDigest
	bytes := addr.As16()
	r.digests.sum(&digest, string(bytes[:]), now)
	return subjectOf(KindAddress, &digest)
}

// addressOverride prefers what the policy says of an embedded IPv4 address.
func (l *Limit) addressOverride(addr netip.Addr) (tier int, found bool) {
	if !l.singlesOut {
		return 0, false
	}
	client, _ := embedded(addr)
	tier, found = l.AddressOverride(client)
	if found || client == addr {
		return tier, found
	}
	return l.AddressOverride(addr)
}

func exemptAddress(e *compiled.Exemptions, addr netip.Addr) bool {
	client, _ := embedded(addr)
	return e.Address(client) || client != addr && e.Address(addr)
}

// ParseAddress reads an address, with or without a port. It looks first, since a
// failed parse allocates.
func ParseAddress(text string) netip.Addr {
	if strings.Count(text, ".") != 3 && strings.Count(text, ":") < 2 {
		return netip.Addr{}
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap()
	}
	withPort, _ := netip.ParseAddrPort(text) // the zero value is what a failure should give
	return withPort.Addr().Unmap()
}
