package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const digestPrefix = "sha256:"

func digestText(d TokenDigest) string { return digestPrefix + d.Hex() }

func isDigest(text string) bool { return hasPrefixFold(text, digestPrefix) }

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// parseSecret reads a value or its digest. Its errors leave the text out.
func parseSecret(text string) (TokenDigest, error) {
	if isDigest(text) {
		raw, err := hex.DecodeString(text[len(digestPrefix):])
		if err != nil || len(raw) != sha256.Size {
			return TokenDigest{}, errors.New("a digest is sha256: and 64 hex digits")
		}
		return TokenDigest(raw), nil
	}
	if !plainText(text) {
		return TokenDigest{}, errors.New("a token or key cannot be empty, hold a control character, or begin or end with a space")
	}
	return DigestToken(text), nil
}

func parseToken(text string) (TokenDigest, error) {
	if hasPrefixFold(text, "Bearer ") {
		return TokenDigest{}, errors.New(`write the token without "Bearer "`)
	}
	return parseSecret(text)
}

func plainText(text string) bool {
	return text != "" && text == strings.TrimSpace(text) && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// isWord reports whether text can be the name of a header or a method.
func isWord(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

// ranges is sorted, and no two of its entries overlap.
type ranges []netip.Prefix

func newRanges(all []netip.Prefix) ranges {
	slices.SortFunc(all, func(a, b netip.Prefix) int {
		if order := a.Addr().Compare(b.Addr()); order != 0 {
			return order
		}
		return a.Bits() - b.Bits()
	})
	var r ranges
	for _, p := range all {
		if len(r) == 0 || !r[len(r)-1].Overlaps(p) {
			r = append(r, p)
		}
	}
	return r
}

func (r ranges) contain(addr netip.Addr) bool {
	if len(r) == 0 {
		return false
	}
	addr = addr.Unmap().WithZone("")
	i, found := slices.BinarySearchFunc(r, addr, func(p netip.Prefix, a netip.Addr) int { return p.Addr().Compare(a) })
	return found || i > 0 && r[i-1].Contains(addr)
}

func (r ranges) texts() []string {
	var texts []string
	for _, p := range r {
		texts = append(texts, rangeText(p))
	}
	return texts
}

func rangeText(p netip.Prefix) string {
	if p.IsSingleIP() {
		return p.Addr().String()
	}
	return p.String()
}

func parseRange(text string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return groupOf(addr, 128), true
	}
	p, err := netip.ParsePrefix(text)
	if p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked(), err == nil
}

// groupOf returns the addresses that count as one client with addr.
func groupOf(addr netip.Addr, ipv6Prefix int) netip.Prefix {
	if addr = addr.Unmap(); addr.Is4() {
		return netip.PrefixFrom(addr, 32)
	}
	return netip.PrefixFrom(addr, ipv6Prefix).Masked()
}

// isASCII reports whether text is printable ASCII.
func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}
