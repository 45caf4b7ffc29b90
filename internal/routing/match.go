package routing

import (
	"strings"
	"unicode/utf8"
)

// A fit says how well a path matches a pattern. A whole path fits as its worst part does.
type fit uint8

const (
	miss fit = iota
	// doubtful matches on some backends only.
	doubtful
	sure
)

// loosely is the fit of a path that differs in letter case or a trailing slash,
// both of which Express and ASP.NET ignore.
func loosely(exact bool) fit {
	if exact {
		return miss
	}
	return doubtful
}

// match fits one reading of a path to the pattern, and returns the decoded value
// of the wildcard of that name, if a name is given.
func (p *Pattern) match(path, name string, exact bool) (f fit, value string) {
	f = sure
	for _, s := range p.segments {
		if path == "" {
			return miss, ""
		}
		var text string
		text, path = cutSegment(path)
		if f = min(f, s.fit(text, exact)); f == miss {
			return miss, ""
		}
		if s.wild && s.text == name {
			value = unescape(text)
			if s.format {
				value = withoutFormat(value)
			}
		}
	}
	if name != "" && p.restName == name {
		value = unescape(strings.TrimPrefix(path, "/"))
		if !exact {
			value = strings.TrimSuffix(value, "/")
		}
	}
	return min(f, p.fitEnd(path, exact)), value
}

// fitEnd fits what is left of a path after the pattern's segments.
func (p *Pattern) fitEnd(rest string, exact bool) fit {
	switch hasSlash := rest != ""; {
	case len(rest) > len("/") && !p.subtree:
		return miss
	case hasSlash != p.slash:
		return loosely(exact)
	}
	return sure
}

// fit fits one segment of a path, still escaped.
func (s segment) fit(text string, exact bool) fit {
	switch {
	case text == "":
		return miss
	case s.wild:
		return sure
	}
	text = unescape(text)
	best := compare(s.text, text, exact)
	if !s.format {
		return best
	}
	// Another case of a letter may take more bytes, but no longer stem can match.
	end := min(len(text), utf8.UTFMax*len(s.text)+1)
	for n := nextStem(text, 0); n < end; n = nextStem(text, n) {
		f := compare(s.text, text[:n], exact)
		if format := text[n+1:]; format == "" || strings.Contains(format, ".") {
			// Backends agree only on a format that is one suffix.
			f = min(f, doubtful)
		}
		best = max(best, f)
	}
	return best
}

func compare(literal, text string, exact bool) fit {
	if literal == text {
		return sure
	}
	var a, b [128]byte
	if string(appendFolded(a[:0], literal)) == string(appendFolded(b[:0], text)) {
		return loosely(exact)
	}
	return miss
}

// cutSegment splits a path that begins with a slash into its first segment and the rest.
func cutSegment(path string) (segment, rest string) {
	end := 1
	for end < len(path) && path[end] != '/' {
		end++
	}
	return path[1:end], path[end:]
}
