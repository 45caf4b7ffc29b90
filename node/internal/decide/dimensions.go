package decide

import (
	"crypto/sha256"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// valueOf returns a request's value for a dimension of KindValue, or "". Of several it
// takes the first, as net/http does.
func (l *limit) valueOf(dim compiled.Dimension, req *Request) string {
	switch dim.Kind {
	case compiled.DimensionHost:
		return routing.CleanHost(req.Host)
	case compiled.DimensionAttr:
		return req.Attrs[dim.Name]
	case compiled.DimensionParam:
		return l.Param(dim.Name, req.Method, req.Path)
	case compiled.DimensionQuery:
		return routing.QueryValue(req.Query, dim.Name)
	case compiled.DimensionCookie:
		return cookieValue(req.Header, dim.Name)
	}
	if values := req.Header[dim.Name]; len(values) > 0 {
		return strings.TrimSpace(values[0]) // HTTP/2 keeps the space around a value
	}
	return ""
}

// combine turns the subject of a list's first dimension into that of the whole list.
// A later value that is missing counts as one more value: falling back on the address
// would give a client a counter for each that it has.
func (d *Decider) combine(t *target, l *limit, w *who, req *Request) {
	var room [8 * (1 + len(engine.Key{}))]byte
	all := t.appendTo(room[:0])
	for i := 1; i < l.NumDimensions(); i++ {
		next, known := d.subjectIn(l, i, w, req)
		if next.Kind == KindGlobal && t.missing == 0 {
			t.missing = uint8(i + 1)
		}
		all, t.known = next.appendTo(all), t.known && known
	}
	t.firstTag = t.Tag()
	t.Subject = subjectOf(KindValue, sha256.Sum256(all))
}

func (s Subject) appendTo(dst []byte) []byte {
	return append(append(dst, byte(s.Kind)), s.Digest[:]...)
}

// subjectIn returns the zero Subject if the request lacks the dimension's value.
func (d *Decider) subjectIn(l *limit, i int, w *who, req *Request) (s Subject, known bool) {
	dim := l.Dimension(i)
	switch by := kindOf(dim); {
	case by == KindValue:
		value := l.valueOf(dim, req)
		if w.values != nil {
			value = w.values[i]
		}
		if value == "" {
			return s, true
		}
		return subjectOf(KindValue, policy.DigestToken(value)), l.verifies(dim)
	case w.countsToken(by):
		return subjectOf(KindToken, w.token), w.verified
	case by <= KindToken && w.client != "":
		return d.nameOf(w), true
	}
	return d.addressOf(w), false
}

// verifies reports whether a stranger cannot make up the dimension's values. An attribute is the
// application's word, but a limit on logins is asked before anyone knows that the account exists.
func (l *limit) verifies(dim compiled.Dimension) bool {
	_, bans := l.Ban()
	return dim.Kind == compiled.DimensionAttr && !bans && !l.WatchesStatus()
}

// spreadKey reads an operator's key as a list's values, with commas between. It leaves the
// request the key of the first dimension, if that has nothing else to go by.
func (l *limit) spreadKey(req *Request) (values []string) {
	var wanted []int
	if l.by == KindValue || req.Client == "" && req.Token == "" && !req.Addr.IsValid() {
		wanted = append(wanted, 0)
	}
	for i := 1; i < l.NumDimensions(); i++ {
		if kindOf(l.Dimension(i)) == KindValue {
			wanted = append(wanted, i)
		}
	}
	values = make([]string, l.NumDimensions())
	for i, value := range strings.SplitN(req.Key, ",", len(wanted)) {
		values[wanted[i]] = value
	}
	if len(wanted) > 0 {
		req.Key = values[0]
	}
	return values
}

func (d *Decider) reportMissing(pt *part) {
	d.report(mistakes.MissingValue, pt.limit.dimensionNames[pt.missing-1],
		"a request lacks a value that a limit counts by, and shares a counter with others that lack it; give the value, or narrow the limit's match")
}
