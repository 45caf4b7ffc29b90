// Package routing matches the method, host and path of a request against patterns.
//
// Backends disagree on what a path such as /a/..%2fb means, and on whether /A/ is
// /a. So a request matches every pattern that a common backend might take it for,
// and each match says whether it is sure: whether all of them would.
//
// Paths are given as they were sent, still escaped, with or without their query.
package routing

import (
	"net/http"
	"slices"
	"strings"
)

// MaxHost is the length in bytes of the longest host that a [Router] may be given to match.
const MaxHost = 256

// Router finds every pattern that matches a request, at a cost that follows the
// path's length and the number of matches rather than the number of patterns.
// The zero Router is empty. Find is safe for concurrent use once Add is done.
type Router struct {
	// Exact keeps apart paths that differ in letter case or a trailing slash.
	Exact bool

	anyHost branch
	hosts   map[string]*branch
	// domains holds the hosts written *.example.com, as .example.com.
	domains map[string]*branch
}

// A branch stands for a path up to the end of a segment.
type branch struct {
	// literals is keyed by appendKey, so all spellings of a segment share a branch.
	literals map[string]*branch
	wildcard *branch
	// leaves holds the patterns whose segments end here.
	leaves []leaf
}

type leaf struct {
	pattern *Pattern
	// methods is in capitals. If it is empty, every method matches.
	methods []string
	target  int
	// verbatim is set if each literal of the pattern is its own key.
	verbatim bool
}

// A Mark is a target that a request has matched. Marks sort by target, and then the sure one first.
type Mark int

const doubtfulBit Mark = 1

// Target returns the number given to [Router.Add].
func (m Mark) Target() int { return int(m >> 1) }

// Sure reports whether every backend would agree on the match.
func (m Mark) Sure() bool { return m&doubtfulBit == 0 }

// Add routes to target the requests that match a pattern on a host, with one of the
// methods or else the pattern's own. The host is clean, *.example.com, or "" for any.
func (r *Router) Add(host string, methods []string, p *Pattern, target int) {
	b := &r.anyHost
	if domain, ok := strings.CutPrefix(host, "*"); ok {
		b = grow(&r.domains, domain)
	} else if host != "" {
		b = grow(&r.hosts, host)
	}
	l := leaf{pattern: p, methods: methods, target: target, verbatim: true}
	if p.Method != "" {
		l.methods = []string{p.Method}
	}
	for _, s := range p.segments {
		if s.wild {
			if b.wildcard == nil {
				b.wildcard = new(branch)
			}
			b = b.wildcard
			continue
		}
		key := string(appendKey(nil, s.text))
		l.verbatim = l.verbatim && key == s.text
		b = grow(&b.literals, key)
	}
	b.leaves = append(b.leaves, l)
}

// grow returns the branch of that name, and adds it if need be.
func grow(branches *map[string]*branch, name string) *branch {
	if *branches == nil {
		*branches = map[string]*branch{}
	}
	if (*branches)[name] == nil {
		(*branches)[name] = new(branch)
	}
	return (*branches)[name]
}

// appendKey appends what all spellings of a segment have in common, whatever their case or format.
func appendKey(buf []byte, segment string) []byte { return appendFolded(buf, withoutFormat(segment)) }

// A search is one reading of a request on its way through the branches.
type search struct {
	method, path string
	form         pathForm
	exact        bool
}

// Find appends the request's marks to marks, and sorts them. A target may be marked more
// than once. Given room in marks, a lower-case host and a clean path allocate nothing.
func (r *Router) Find(marks []Mark, method, host, path string) []Mark {
	s := search{method: method, exact: r.Exact}
	s.path, s.form = classify(path)
	if s.form == formOdd {
		for _, s.path = range readings(s.path) {
			marks = r.walk(marks, &s, host)
		}
	} else {
		marks = r.walk(marks, &s, host)
	}
	if !slices.IsSorted(marks) {
		slices.Sort(marks)
	}
	return marks
}

// walk takes the path through the branches of each host that the request's host matches.
func (r *Router) walk(marks []Mark, s *search, host string) []Mark {
	marks = r.anyHost.walk(marks, s, s.path, true)
	if r.hosts == nil && r.domains == nil {
		return marks
	}
	host = CleanHost(host)
	marks = r.hosts[host].walk(marks, s, s.path, true)
	for i := max(1, len(host)-MaxHost); i < len(host); i++ {
		if host[i] == '.' {
			marks = r.domains[host[i:]].walk(marks, s, s.path, true)
		}
	}
	return marks
}

// walk takes the rest of a path, which is empty or begins with a slash. verbatim
// says that each segment that has led to b through a literal was its own key.
func (b *branch) walk(marks []Mark, s *search, rest string, verbatim bool) []Mark {
	for b != nil {
		for i := range b.leaves {
			marks = b.leaves[i].mark(marks, s, rest, verbatim)
		}
		if len(rest) <= len("/") || b.literals == nil && b.wildcard == nil {
			break
		}
		var segment string
		segment, rest = cutSegment(rest)
		if b.wildcard != nil && segment != "" {
			marks = b.wildcard.walk(marks, s, rest, verbatim)
		}
		if s.form >= formEscaped {
			segment = unescape(segment)
		}
		next := b.literals[segment]
		if next == nil && b.literals != nil && s.form != formPlain {
			next, verbatim = b.respelt(segment), false
		}
		b = next
	}
	return marks
}

// respelt returns the branch for a segment that is not its own key, or nil.
func (b *branch) respelt(segment string) *branch {
	var room [128]byte
	return b.literals[string(appendKey(room[:0], segment))]
}

// mark appends the leaf's mark if the request matches it.
func (l *leaf) mark(marks []Mark, s *search, rest string, verbatim bool) []Mark {
	f := l.pattern.fitEnd(rest, s.exact)
	if f == miss || !l.takes(s.method) {
		return marks
	}
	if !verbatim || !l.verbatim {
		// Only the keys are known to be equal, so compare the segments themselves.
		f, _ = l.pattern.match(s.path, "", s.exact)
	}
	m := Mark(l.target << 1)
	switch {
	case f == miss:
		return marks
	case f == doubtful || s.form == formOdd:
		m |= doubtfulBit
	}
	return append(marks, m)
}

func (l *leaf) takes(method string) bool {
	for _, listed := range l.methods {
		if listed == method || takesMethod(listed, method) {
			return true
		}
	}
	return len(l.methods) == 0
}

func takesMethod(listed, method string) bool {
	return strings.EqualFold(listed, method) || listed == http.MethodGet && strings.EqualFold(method, http.MethodHead)
}
