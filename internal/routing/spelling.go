package routing

import (
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A pathForm says how much work it takes to read a path. Each form may hold what those before it do.
type pathForm uint8

const (
	// formPlain has only segments that are their own keys.
	formPlain pathForm = iota
	// formSpelt has a dot, a capital letter, or a letter outside ASCII that may be one.
	formSpelt
	// formEscaped has only escapes that every backend reads alike, such as %20.
	formEscaped
	// formOdd means different things to different backends.
	formOdd
)

// classify drops the query from a request's path, and says how it is spelt.
func classify(p string) (string, pathForm) {
	form := formPlain
	if p == "" || p[0] != '/' {
		p, form = "/"+p, formOdd
	}
	for i := 1; i < len(p); i++ {
		switch c := p[i]; {
		case 'a' <= c && c <= '~', '0' <= c && c <= '9':
		case c == '/':
			if p[i-1] == '/' {
				form = formOdd
			}
		case c == noBreakSpace && (i+1 == len(p) || p[i+1] == '?') && trimEnd(p[:i+1]) != p[:i+1]:
			form = formOdd
		case c == '.' && p[i-1] == '/' && dotSegment(p[i:]):
			form = formOdd
		case c == '.', 'A' <= c && c <= 'Z', c >= utf8.RuneSelf:
			form = max(form, formSpelt)
		case c == '?':
			return p[:i], form
		case c == '%':
			form = max(form, formEscaped)
			if b, ok := escapeAt(p, i); !ok || !needsEscape(b) {
				form = formOdd
			}
		case c <= ' ', c == '\\', c == ';', c == '#':
			form = formOdd
		}
	}
	return p, form
}

// noBreakSpace is a space to Node.js, which reads a request's bytes as Latin-1.
const noBreakSpace = 0xa0

// trimEnd drops the spaces that Node.js trims, but not the last byte of a letter such as à.
func trimEnd(p string) string {
	for {
		r, size := utf8.DecodeLastRuneInString(p)
		if size != 1 || r > ' ' && p[len(p)-1] != noBreakSpace {
			return p
		}
		p = p[:len(p)-1]
	}
}

// nodeReading converts a path as the URL parsers of Node.js do.
func nodeReading(p string) string {
	p, _, _ = strings.Cut(trimEnd(p), "#")
	return strings.ReplaceAll(p, `\`, "/")
}

// withoutAuthority drops what Node.js can take for a host, as in //a/login or //u@a/login.
func withoutAuthority(p string) string {
	if !strings.HasPrefix(p, "//") {
		return p
	}
	_, rest, _ := strings.Cut(strings.TrimLeft(p, "/"), "/")
	return "/" + rest
}

// dotSegment also takes "..." and "..%20", which some backends trim to "..".
func dotSegment(rest string) bool {
	rest = strings.TrimLeft(rest, ".")
	return rest == "" || rest[0] == '/' || rest[0] == '?' || rest[0] == '%'
}

// needsEscape reports whether an honest client would escape b, and no backend
// would take it for part of the path's structure once decoded.
func needsEscape(b byte) bool {
	return b >= 0x80 || strings.IndexByte(" !\"$&'()*+,:<=>@[]^`{|}", b) >= 0
}

func escapeAt(p string, i int) (byte, bool) {
	if p[i] != '%' || i+2 >= len(p) {
		return 0, false
	}
	b, err := strconv.ParseUint(p[i+1:i+3], 16, 8)
	return byte(b), err == nil
}

// unescape keeps a broken escape as it is, so that one cannot hide the rest.
func unescape(p string) string {
	if !strings.Contains(p, "%") {
		return p
	}
	out := make([]byte, 0, len(p))
	for i := 0; i < len(p); i++ {
		if b, ok := escapeAt(p, i); ok {
			out = append(out, b)
			i += 2
		} else {
			out = append(out, p[i])
		}
	}
	return string(out)
}

// readings returns, still escaped, what backends take an odd path to mean: as
// it stands, cleaned, decoded, decoded and then cleaned, and that again after
// what servlet containers and Windows servers drop or convert. Each is also
// taken of what Node.js leaves of the path.
func readings(p string) []string {
	var all []string
	for _, left := range slices.Compact([]string{p, nodeReading(p), withoutAuthority(nodeReading(p))}) {
		all = append(all, plainReadings(left)...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func plainReadings(p string) []string {
	decoded := strings.ReplaceAll(unescape(p), "%", "%25")
	all := []string{p, cleanPath(p), decoded, cleanPath(decoded), lenientReading(p)}
	for _, r := range all[:3:3] {
		// RFC 3986 leaves a slash where a last dot segment was, and path.Clean does not.
		if strings.HasSuffix(r, "/.") || strings.HasSuffix(r, "/..") {
			all = append(all, cleanPath(r+"/"))
		}
	}
	return all
}

func lenientReading(p string) string {
	p, _, _ = strings.Cut(p, "#")
	segments := strings.Split(strings.ReplaceAll(unescape(p), `\`, "/"), "/")
	for i, s := range segments {
		segments[i], _, _ = strings.Cut(s, ";")
	}
	return cleanPath(strings.ReplaceAll(strings.Join(segments, "/"), "%", "%25"))
}

// appendFolded gives one spelling to all that differ in letter case. Going by
// way of the capital joins letters such as ſ and s, as .NET and Java do.
func appendFolded(buf []byte, text string) []byte {
	for _, r := range text {
		if r >= utf8.RuneSelf {
			r = unicode.ToUpper(r)
		}
		buf = utf8.AppendRune(buf, unicode.ToLower(r))
	}
	return buf
}

// withoutFormat drops all suffixes, such as .tar.gz, from a segment.
func withoutFormat(segment string) string { return segment[:nextStem(segment, 0)] }

// nextStem returns the next length above n that a segment may have without its format, or
// else its whole length. Rails takes one suffix for the format, and Express any number.
func nextStem(segment string, n int) int {
	for n++; n < len(segment); n++ {
		if segment[n] == '.' {
			return n
		}
	}
	return len(segment)
}

// cleanPath is path.Clean, but keeps a trailing slash.
func cleanPath(p string) string {
	clean := path.Clean(p)
	if clean != "/" && strings.HasSuffix(p, "/") {
		return clean + "/"
	}
	return clean
}

// QueryValue returns the first value of a parameter in a query as it was sent, or "". Some
// backends end a query at a bare # and others read on, so what follows one counts only if
// there is no value before it.
func QueryValue(query, name string) string {
	before, _, cut := strings.Cut(query, "#")
	values, _ := url.ParseQuery(before) // a handler too gets the pairs that are well formed
	if cut && values.Get(name) == "" {
		values, _ = url.ParseQuery(query)
	}
	return values.Get(name)
}

// CleanHost drops what routers ignore in a host: its case, port, brackets and trailing dot.
func CleanHost(host string) string {
	if inner, ok := strings.CutPrefix(host, "["); ok {
		host, _, _ = strings.Cut(inner, "]")
	} else if name, port, _ := strings.Cut(host, ":"); !strings.Contains(port, ":") {
		host = name
	}
	return strings.ToLower(strings.TrimRight(host, "."))
}
