package policy

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// maxParamPaths bounds the search in Param, which tries each pattern in turn.
const maxParamPaths = 64

// params keeps the patterns of a limit that counts by a wildcard of theirs.
func (c *compiler) params(at place, l *CompiledLimit) {
	if c.err != nil || !l.countsBy(DimensionParam) {
		return
	}
	paths := l.source.Match.Paths
	if len(paths) == 0 || len(paths) > maxParamPaths {
		c.fail(at.key("by"), `by: param: needs a match with 1 to %d paths, such as match: {path: "/users/{id}"}`, maxParamPaths)
		return
	}
	for _, text := range paths {
		p, _ := parsePattern(text) // match has refused a bad one
		for _, d := range l.dimensions {
			if d.Kind == DimensionParam && !p.hasWildcard(d.Name) {
				c.fail(at.key("match").key("paths"), "it counts by %s, and path %s has no wildcard {%s}", d, quote(text), d.Name)
			}
		}
		l.patterns = append(l.patterns, p)
	}
	// Of /a/{id}/ and /a/b/{id}, the second is the route of /a/b/7.
	slices.SortStableFunc(l.patterns, func(a, b pattern) int { return b.numLiterals() - a.numLiterals() })
}

func (p *pattern) hasWildcard(name string) bool {
	return p.restName == name || slices.ContainsFunc(p.segments, func(s segment) bool { return s.wild && s.text == name })
}

func (p *pattern) numLiterals() (n int) {
	for _, s := range p.segments {
		if !s.wild {
			n++
		}
	}
	return n
}

// Param returns the decoded value of a wildcard that the limit counts by. The
// path is as it was sent, and every spelling that [Compiled.Match] takes for one
// route gives one value. It returns "" if the limit's patterns do not match. A
// path with no escape and no odd spelling allocates nothing.
func (l *CompiledLimit) Param(name, method, path string) string {
	path, form := classify(path)
	if form != formOdd {
		return l.paramIn(name, method, path)
	}
	// The most cleaned reading goes first, or /users/x/../ann and /users/ann;x would
	// earn a counter for each x. An escaped slash alone is part of an honest value.
	clean := lenientReading
	bare, _, _ := strings.Cut(path, "#")
	if strings.Contains(strings.ToLower(bare), "%2f") && !strings.Contains(unescape(bare), "..") {
		clean = cleanPath
	}
	for _, reading := range append([]string{clean(trimEnd(bare)), clean(withoutAuthority(nodeReading(path)))}, readings(path)...) {
		if value := l.paramIn(name, method, reading); value != "" {
			return value
		}
	}
	return ""
}

func (l *CompiledLimit) paramIn(name, method, path string) string {
	for i := range l.patterns {
		p := &l.patterns[i]
		if p.method != "" && !takesMethod(p.method, method) {
			continue
		}
		if value, ok := p.capture(name, path, l.exactPaths); ok {
			return value
		}
	}
	return ""
}

// capture matches one reading of a path, as the router does.
func (p *pattern) capture(name, path string, exact bool) (value string, ok bool) {
	for _, s := range p.segments {
		if len(path) < 2 {
			return "", false
		}
		text, _, _ := strings.Cut(path[1:], "/")
		path, text = path[1+len(text):], unescape(text)
		switch {
		case !s.takes(text, exact):
			return "", false
		case s.wild && s.text == name && s.format:
			value = withoutFormat(text)
		case s.wild && s.text == name:
			value = text
		}
	}
	if p.restName == name {
		value = unescape(strings.TrimPrefix(path, "/"))
		if !exact {
			value = strings.TrimSuffix(value, "/")
		}
	}
	switch path {
	case "":
		return value, !exact || !p.subtree && !p.slashed
	case "/":
		return value, !exact || p.subtree || p.slashed
	}
	return value, p.subtree
}

func (s segment) takes(text string, exact bool) bool {
	if s.wild {
		return text != ""
	}
	if s.format {
		end := min(len(text), utf8.UTFMax*len(s.text)+1) // another case of a letter may take more bytes
		for n := nextStem(text, 0); n < end; n = nextStem(text, n) {
			if sameSegment(s.text, text[:n], exact) {
				return true
			}
		}
	}
	return sameSegment(s.text, text, exact)
}

func sameSegment(a, b string, exact bool) bool {
	if a == b || exact {
		return a == b
	}
	var roomA, roomB [128]byte
	return string(appendFolded(roomA[:0], a)) == string(appendFolded(roomB[:0], b))
}
