package decide

import (
	"encoding/hex"
	"net/netip"
	"strings"
)

// maxName is how many bytes of a client's name operators are shown.
const maxName = 100

// Who is a subject, with as much of it as operators may see. A token, a header's
// value and an application's own key may be secrets, so they have only a digest.
type Who struct {
	Subject
	Name string
	Addr netip.Addr
}

func (t *target) shown() Who {
	return Who{Subject: t.Subject, Name: t.label[:min(len(t.label), maxName)], Addr: t.addr}
}

// Describe returns a subject in words. A client's name in it is not escaped.
func (d *Decider) Describe(w Who) string {
	switch {
	case w.Kind == KindGlobal:
		return "everyone"
	case w.Name != "":
		return "client " + strings.ToValidUTF8(w.Name, "?")
	case w.Addr.Is6():
		prefix, _ := w.Addr.Prefix(d.policy.IPv6Prefix()) // the policy's length is valid
		return "address " + prefix.String()
	case w.Addr.IsValid():
		return "address " + w.Addr.String()
	case w.Kind == KindAddress:
		return "no address"
	}
	kind := [kinds]string{KindClient: "key", KindToken: "token", KindHeader: "header"}[w.Kind]
	return kind + " #" + hex.EncodeToString(w.Digest[:4])
}

// Sample shows whom each limit of a decided plan counted, and whether that limit
// refused or, as a shadow, would have. Global limits tell no client from another,
// and are left out.
func (p *Plan) Sample(visit func(limit string, who Who, refused bool)) {
	for i := range p.parts {
		pt := &p.parts[i]
		if pt.Kind == KindGlobal || pt.repeated {
			continue
		}
		var dec Decision
		asked := p.describe(pt, &dec, false)
		visit(pt.limit.name, pt.shown(), asked && !dec.Allowed)
	}
}
