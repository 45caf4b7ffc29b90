package policy

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const (
	maxPattern  = 1024
	patternForm = "expected a pattern such as /login, /api/, /users/{id}, /files/{rest...} or /login.{format}"
	// formatSuffix ends a pattern that takes a suffix such as .json, or none.
	formatSuffix = ".{format}"
)

// pattern is a ServeMux pattern without a host. ServeMux itself cannot serve
// here: it finds one match where a policy needs all, and refuses overlaps.
type pattern struct {
	method   string
	segments []segment
	// After its segments, subtree takes a slash and all below, and slashed one slash.
	subtree, slashed bool
	// restName names the wildcard that takes the subtree, if there is one.
	restName string
}

type segment struct {
	// text is a literal, or the name of a wildcard.
	text string
	wild bool
	// format is set if a format suffix may follow.
	format bool
}

func parsePattern(text string) (pattern, error) {
	var p pattern
	if method, rest, ok := strings.Cut(text, " "); ok && isWord(method) {
		p.method, text = strings.ToUpper(method), strings.TrimLeft(rest, " ")
	}
	switch {
	case len(text) > maxPattern:
		return p, fmt.Errorf("it is longer than %d bytes", maxPattern)
	case !strings.HasPrefix(text, "/"):
		return p, errors.New("it must begin with a slash (a host goes under the key host)")
	case !plainText(text) || strings.ContainsAny(text, "?# "):
		return p, errors.New("it cannot hold a query, a fragment, a space or a control character (several paths go in a list)")
	case cleanPath(text) != text:
		return p, fmt.Errorf("it has a doubled slash or a dot segment (write %s)", quote(cleanPath(text)))
	}
	var names []string
	parts := strings.Split(text[1:], "/")
	for i, part := range parts {
		last := i == len(parts)-1
		if part == "" {
			p.subtree = true
			break
		}
		part, format := strings.CutSuffix(part, formatSuffix)
		if format && (!last || part == "" || part == "{$}" || strings.HasSuffix(part, "...}")) {
			return p, errors.New(formatSuffix + " must end the pattern, after a name or a wildcard of one segment")
		}
		if !strings.Contains(part, "{") {
			literal, err := parseLiteral(part)
			if err != nil {
				return p, err
			}
			p.segments = append(p.segments, segment{text: literal, format: format})
			continue
		}
		if part[0] != '{' || strings.IndexByte(part, '}') != len(part)-1 {
			return p, errors.New("a wildcard must be a whole segment, or the suffix " + formatSuffix)
		}
		name, rest := strings.CutSuffix(part[1:len(part)-1], "...")
		switch {
		case (rest || name == "$") && !last:
			return p, fmt.Errorf("%s must come last", quote(part))
		case part == "{$}":
			p.slashed = true
		case !isIdentifier(name) || slices.Contains(names, name):
			return p, errors.New("each wildcard needs its own name, of letters, digits and underscores")
		case rest:
			p.subtree, p.restName = true, name
		default:
			p.segments = append(p.segments, segment{text: name, wild: true, format: format})
		}
		names = append(names, name)
	}
	return p, nil
}

// parseLiteral refuses the wildcards of other routers, which ServeMux would
// take literally, leaving a limit that never applies.
func parseLiteral(part string) (string, error) {
	if strings.Contains(part, "*") {
		return "", errors.New("* is not a wildcard here (end with a slash to match all below, or write %2A for a star)")
	}
	if part[0] == ':' {
		return "", errors.New(":name is not a wildcard here (write {name}, or %3A for a colon)")
	}
	literal, err := url.PathUnescape(part)
	if err != nil {
		return "", errors.New("it has a broken percent-escape")
	}
	return literal, nil
}

func isIdentifier(name string) bool {
	for i, r := range name {
		if !unicode.IsLetter(r) && r != '_' && (i == 0 || !unicode.IsDigit(r)) {
			return false
		}
	}
	return name != ""
}
