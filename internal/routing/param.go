package routing

import (
	"slices"
	"strings"
)

// Params reads the values of wildcards from paths. The zero Params finds none.
type Params struct {
	// patterns has those with the most literals first: of /a/{id}/ and
	// /a/b/{id}, the second is the route of /a/b/7.
	patterns []*Pattern
	exact    bool
}

// NewParams keeps patterns, which it sorts. For exact, see [Router].
func NewParams(patterns []*Pattern, exact bool) Params {
	slices.SortStableFunc(patterns, func(a, b *Pattern) int { return b.numLiterals() - a.numLiterals() })
	return Params{patterns, exact}
}

// Value returns the decoded value of a wildcard, or "" if no pattern matches. Every
// spelling that a [Router] takes for one route gives one value. A path with no escape
// and no odd spelling allocates nothing.
func (ps Params) Value(name, method, path string) string {
	path, form := classify(path)
	if form != formOdd {
		return ps.valueIn(name, method, path)
	}
	// The most cleaned readings go first, or /users/x/../ann and /users/ann;x would
	// earn a counter for each x. An escaped slash alone is part of an honest value.
	clean := lenientReading
	bare, _, _ := strings.Cut(path, "#")
	if strings.Contains(strings.ToLower(bare), "%2f") && !strings.Contains(unescape(bare), "..") {
		clean = cleanPath
	}
	cleaned := []string{clean(trimEnd(bare)), clean(withoutAuthority(nodeReading(path)))}
	for _, reading := range append(cleaned, readings(path)...) {
		if value := ps.valueIn(name, method, reading); value != "" {
			return value
		}
	}
	return ""
}

func (ps Params) valueIn(name, method, reading string) string {
	for _, p := range ps.patterns {
		if p.Method != "" && !takesMethod(p.Method, method) {
			continue
		}
		if f, value := p.match(reading, name, ps.exact); f != miss {
			return value
		}
	}
	return ""
}
