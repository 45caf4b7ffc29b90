package decide

import (
	"encoding/hex"
	"net/netip"
	"strings"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// maxName is how many bytes of a client's name operators are shown.
const maxName = 100

// Who is a subject, with as much of it as operators may see. A token, a header's
// value and an application's own key may be secrets, so they have only a digest.
type Who struct {
	Subject
	Name string
	Addr netip.Addr
	// By is set if the digest is of a list, or of a value that is no header's.
	By policy.By
}

func (t *target) shown() Who {
	return Who{Subject: t.Subject, Name: t.label[:min(len(t.label), maxName)], Addr: t.addr}
}

// shownBy is shown for a target that all of a limit's dimensions have gone into.
func (t *target) shownBy(l *limit) Who {
	w := t.shown()
	if t.Kind == KindValue && l.Header() == "" {
		w.By = l.By()
	}
	return w
}

// Describe returns a subject in words. A client's name in it is not escaped.
func (d *Decider) Describe(w Who) string {
	switch {
	case w.By != "" && (w.Name != "" || w.Addr.IsValid()):
		return d.Describe(Who{Subject: w.Subject, Name: w.Name, Addr: w.Addr}) + " #" + hex.EncodeToString(w.Digest[:4])
	case w.By != "":
		return string(w.By) + " #" + hex.EncodeToString(w.Digest[:4])
	case w.Kind == KindGlobal:
		return "everyone"
	case w.Name != "":
		return "client " + strings.ToValidUTF8(w.Name, "?")
	case w.Addr.IsValid():
		group := d.Group(w.Addr)
		if group.Addr().Is4() {
			return "address " + group.Addr().String()
		}
		return "address " + group.String()
	case w.Kind == KindAddress:
		return "no address"
	}
	kind := [kinds]string{KindClient: "key", KindToken: "token", KindValue: "header"}[w.Kind]
	return kind + " #" + hex.EncodeToString(w.Digest[:4])
}

// Sample shows whom each limit of a decided check counted, and whether that limit
// refused or, as a shadow, would have. Global limits tell no client from another,
// and are left out.
func (ck *Check) Sample(visit func(limit string, who Who, refused bool)) {
	for i := range ck.parts {
		pt := &ck.parts[i]
		if pt.Kind == KindGlobal || pt.repeated {
			continue
		}
		var dec Decision
		asked := ck.describe(pt, &dec, false)
		visit(pt.limit.name, pt.shownBy(pt.limit), asked && !dec.Allowed)
	}
}
