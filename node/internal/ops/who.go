package ops

import (
	"encoding/hex"
	"net/netip"
	"strings"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// who is a subject, with as much of it as operators may see. A token, a header's
// value and an application's own key may be secrets, so they have only a digest.
type who struct {
	check.Subject
	name string
	addr netip.Addr
	// by is set if the digest is of a list, or of a value that is no header's.
	by policy.By
}

// firstOf returns whom a counter's first dimension counts.
func firstOf(c *check.Counter) who {
	return who{Subject: c.Subject, name: c.Name[:min(len(c.Name), check.MaxName)], addr: c.Addr}
}

// whoOf returns whom a counter counts, by all of its limit's dimensions. It need have no limit.
func whoOf(c *check.Counter) who {
	w := firstOf(c)
	if c.Kind == check.KindValue && c.Limit != nil && c.Limit.Header() == "" {
		w.by = c.Limit.By()
	}
	return w
}

// describe returns the subject in words. A client's name in it is not escaped.
func (w who) describe(rules *check.Rules) string {
	keyed := rules.Keyed(w.Digest)
	digest := " #" + hex.EncodeToString(keyed[:4])
	switch first := w.first(rules); {
	case w.by != "" && first != "":
		return first + digest
	case w.by != "":
		return string(w.by) + digest
	case first != "":
		return first
	}
	switch w.Kind {
	case check.KindGlobal:
		return "everyone"
	case check.KindAddress:
		return "no address"
	case check.KindClient:
		return "key" + digest
	case check.KindToken:
		return "token" + digest
	default:
		return "header" + digest
	}
}

// first returns the name or the address in words, or "".
func (w who) first(rules *check.Rules) string {
	if w.name != "" {
		return "client " + strings.ToValidUTF8(w.name, "?")
	}
	if !w.addr.IsValid() {
		return ""
	}
	group := rules.Group(w.addr)
	if group.Addr().Is4() {
		return "address " + group.Addr().String()
	}
	return "address " + group.String()
}
