// Package netrange reads ranges of addresses, and finds an address in a set of them.
// An IPv4 address that is written as IPv6 counts as IPv4 throughout.
package netrange

import (
	"net/netip"
	"slices"
)

// Parse reads an address or a CIDR range.
func Parse(text string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return Client(addr, 128), true
	}
	p, err := netip.ParsePrefix(text)
	if p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked(), err == nil
}

// Text returns the shortest form that [Parse] reads as p.
func Text(p netip.Prefix) string {
	if p.IsSingleIP() {
		return p.Addr().String()
	}
	return p.String()
}

// Client returns the addresses that count as one client with addr.
func Client(addr netip.Addr, ipv6Prefix int) netip.Prefix {
	if addr = addr.Unmap(); addr.Is4() {
		return netip.PrefixFrom(addr, 32)
	}
	return netip.PrefixFrom(addr, ipv6Prefix).Masked()
}

// A Set is sorted, and no two of its ranges overlap.
type Set []netip.Prefix

// NewSet returns the set of those texts that [Parse] reads.
func NewSet(texts []string) Set {
	var all []netip.Prefix
	for _, text := range texts {
		if p, ok := Parse(text); ok {
			all = append(all, p)
		}
	}
	// A range sorts before all that it holds.
	slices.SortFunc(all, netip.Prefix.Compare)
	var s Set
	for _, p := range all {
		if len(s) == 0 || !s[len(s)-1].Overlaps(p) {
			s = append(s, p)
		}
	}
	return s
}

// Contains reports whether a range holds addr.
func (s Set) Contains(addr netip.Addr) bool {
	if len(s) == 0 {
		return false
	}
	addr = addr.Unmap().WithZone("")
	i, found := slices.BinarySearchFunc(s, addr, func(p netip.Prefix, a netip.Addr) int { return p.Addr().Compare(a) })
	return found || i > 0 && s[i-1].Contains(addr)
}
