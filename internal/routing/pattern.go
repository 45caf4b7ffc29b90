package routing

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/gossiplimit/gossiplimit/internal/wording"
)

const (
	maxPattern = 1024
	// formatSuffix ends a pattern that takes a suffix such as .json, or none.
	formatSuffix = ".{format}"
)

// Pattern is a ServeMux pattern without a host. ServeMux itself cannot serve
// here: it finds one match where a policy needs all, and refuses overlaps.
type Pattern struct {
	// Method is in capitals, or "" for any.
	Method string

	segments []segment
	// slash is set if a slash follows the segments, and subtree if anything may follow that.
	slash, subtree bool
	// restName names the wildcard that takes the subtree, if there is one.
	restName string
}

type segment struct {
	// text is a decoded literal, or the name of a wildcard.
	text string
	wild bool
	// format is set if a format suffix may follow.
	format bool
}

// Parse reads a pattern such as POST /users/{id}. Its errors say what to write instead.
func Parse(text string) (*Pattern, error) {
	p := new(Pattern)
	if method, path, ok := strings.Cut(text, " "); ok && wording.IsWord(method) {
		p.Method = strings.ToUpper(method)
		text = strings.TrimLeft(path, " ")
	}
	switch {
	case len(text) > maxPattern:
		return nil, fmt.Errorf("it is longer than %d bytes", maxPattern)
	case !strings.HasPrefix(text, "/"):
		return nil, errors.New("it must begin with a slash (a host goes under the key host)")
	case !wording.IsPlain(text) || strings.ContainsAny(text, "?# "):
		return nil, errors.New("it cannot hold a query, a fragment, a space or a control character (several paths go in a list)")
	case cleanPath(text) != text:
		return nil, fmt.Errorf("it has a doubled slash or a dot segment (write %s)", wording.Quote(cleanPath(text)))
	}
	for text != "" {
		var part string
		part, text = cutSegment(text)
		if err := p.add(part, text == ""); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// add takes what stands after one slash of the pattern, up to the next.
func (p *Pattern) add(part string, last bool) error {
	part, format := strings.CutSuffix(part, formatSuffix)
	ends := part == "" || part == "{$}" || strings.HasSuffix(part, "...}")
	switch {
	case format && (ends || !last):
		return errors.New(formatSuffix + " must end the pattern, after a name or a wildcard of one segment")
	case part == "":
		p.slash, p.subtree = true, true
		return nil
	case !strings.Contains(part, "{"):
		literal, err := parseLiteral(part)
		p.segments = append(p.segments, segment{text: literal, format: format})
		return err
	case part[0] != '{' || strings.IndexByte(part, '}') != len(part)-1:
		return errors.New("a wildcard must be a whole segment, or the suffix " + formatSuffix)
	}
	name, takesRest := strings.CutSuffix(part[1:len(part)-1], "...")
	switch {
	case ends && !last:
		return fmt.Errorf("%s must come last", wording.Quote(part))
	case part == "{$}":
		p.slash = true
	case !isIdentifier(name) || p.HasWildcard(name):
		return errors.New("each wildcard needs its own name, of letters, digits and underscores")
	case takesRest:
		p.slash, p.subtree = true, true
		p.restName = name
	default:
		p.segments = append(p.segments, segment{text: name, wild: true, format: format})
	}
	return nil
}

// HasWildcard reports whether the pattern has a wildcard of that name.
func (p *Pattern) HasWildcard(name string) bool {
	return p.restName == name || slices.ContainsFunc(p.segments, func(s segment) bool { return s.wild && s.text == name })
}

// NumSegments returns how many literals and wildcards of one segment the pattern has.
func (p *Pattern) NumSegments() int { return len(p.segments) }

func (p *Pattern) numLiterals() (n int) {
	for _, s := range p.segments {
		if !s.wild {
			n++
		}
	}
	return n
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
