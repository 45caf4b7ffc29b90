package check

import (
	"crypto/sha256"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// valueOf returns a request's value for a dimension of KindValue, or "". Of several it
// takes the first, as net/http does.
func (l *Limit) valueOf(dim compiled.Dimension, req *api.Request) string {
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
func (s *Sender) combine(pt *Part, req *api.Request) {
	var room [8 * (1 + len(store.Key{}))]byte
	all := pt.appendTo(room[:0])
	for i := 1; i < len(pt.Limit.Dimensions); i++ {
		next, known := s.subjectIn(pt.Limit, i, req)
		if next.Kind == KindGlobal && pt.missing == 0 {
			pt.missing = uint8(i + 1)
		}
		all = next.appendTo(all)
		pt.Known = pt.Known && known
	}
	digest := policy.TokenDigest(sha256.Sum256(all))
	pt.First = pt.Subject
	pt.Subject = subjectOf(KindValue, &digest)
}

func (s *Subject) appendTo(dst []byte) []byte {
	return append(append(dst, byte(s.Kind)), s.Digest[:]...)
}

// subjectIn returns the subject in a later dimension of a list, or the zero one if the
// request lacks its value.
func (s *Sender) subjectIn(l *Limit, i int, req *api.Request) (_ Subject, known bool) {
	dim := l.Dimensions[i]
	switch by := KindOf(dim); {
	case by == KindValue:
		value := l.valueOf(dim, req)
		if s.values != nil {
			value = s.values[i]
		}
		if value == "" {
			return Subject{}, true
		}
		return s.Subject(KindValue, value), l.verifies(dim)
	case s.CountsToken(by):
		return s.Token(), s.Verified
	case by <= KindToken && s.Client != "":
		return s.Name(), true
	}
	return s.Address(), false
}

// verifies reports whether a stranger cannot make up the dimension's values. An attribute is the
// application's word, but a limit on logins is asked before anyone knows that the account exists.
func (l *Limit) verifies(dim compiled.Dimension) bool {
	bans := l.Ban.For > 0
	return dim.Kind == compiled.DimensionAttr && !bans && !l.WatchesStatus()
}

func (s *Sender) reportMissing(l *Limit, dimension uint8) {
	s.report(mistakes.MissingValue, l.dimensionNames[dimension-1],
		"a request lacks a value that a limit counts by, and shares a counter with others that lack it; give the value, or narrow the limit's match")
}
