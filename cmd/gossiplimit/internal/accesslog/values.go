package accesslog

import (
	"bytes"
	"net"
	"net/netip"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// maxShared caps each table of shared values. Past it, values are only copied.
const maxShared = 1 << 20

// values reads the parts that all formats have in common, and keeps one copy
// of each, since a log repeats them endlessly.
type values struct {
	strings   map[string]string
	addresses map[string]string // from the spelling in the log
	digests   map[policy.TokenDigest]*policy.TokenDigest

	lastStamp string
	lastTime  time.Time
}

func newValues() values {
	return values{
		strings:   map[string]string{},
		addresses: map[string]string{},
		digests:   map[policy.TokenDigest]*policy.TokenDigest{},
	}
}

func (v *values) intern(b []byte) string {
	s, ok := v.strings[string(b)]
	if !ok {
		if s = string(b); len(v.strings) < maxShared {
			v.strings[s] = s
		}
	}
	return s
}

func (v *values) time(stamp []byte) (time.Time, bool) {
	if len(stamp) > 0 && string(stamp) == v.lastStamp {
		return v.lastTime, true
	}
	s := string(stamp)
	t, ok := parseTime(s)
	if ok {
		v.lastStamp, v.lastTime = s, t
	}
	return t, ok
}

// name returns b, or nothing if b would not stay text on a terminal.
func (v *values) name(b []byte) string {
	if !isText(b) {
		return ""
	}
	return v.intern(b)
}

func isText(b []byte) bool {
	return utf8.Valid(b) && !bytes.ContainsFunc(b, unicode.IsControl)
}

// address returns the first address or name in b, without its port, and with
// one spelling for each IP address.
func (v *values) address(b []byte) string {
	s, ok := v.addresses[string(b)]
	if ok {
		return s
	}
	spelling := string(b)
	s, _, _ = strings.Cut(spelling, ",")
	if host, port, err := net.SplitHostPort(s); err == nil && port != "" && isDigits(port) {
		s = host
	}
	if addr, err := netip.ParseAddr(strings.Trim(s, "[]")); err == nil {
		s = addr.Unmap().String()
	}
	if s == "-" || !isText(b) {
		s = ""
	}
	if len(v.addresses) < maxShared {
		v.addresses[spelling] = s
	}
	return s
}

// token returns nil for the placeholder that Caddy and Traefik log in place of
// a credential, which would otherwise make all clients one.
func (v *values) token(header string) *policy.TokenDigest {
	if scheme, rest, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		header = strings.TrimSpace(rest)
	}
	if header == "" || strings.EqualFold(strings.Trim(header, "[]<>"), "REDACTED") {
		return nil
	}
	digest := policy.DigestToken(header)
	shared := v.digests[digest]
	if shared == nil {
		if shared = new(digest); len(v.digests) < maxShared {
			v.digests[digest] = shared
		}
	}
	return shared
}

// request fills e from a request line. Garbage, such as "-" or a TLS greeting,
// was still a request, but has no method or path.
func (v *values) request(e *Entry, line []byte) {
	method, target, _ := bytes.Cut(line, []byte(" "))
	if i := bytes.LastIndexByte(target, ' '); i >= 0 && bytes.HasPrefix(target[i:], []byte(" HTTP/")) {
		target = target[:i]
	}
	if len(method) == 0 || bytes.ContainsFunc(method, func(r rune) bool { return r != '-' && (r > unicode.MaxASCII || !unicode.IsLetter(r)) }) {
		return
	}
	if (v.target(e, bytes.TrimSpace(target)) || string(method) == "CONNECT") && e.Method == "" {
		e.Method = v.intern(method)
	}
}

// target fills e from a path or an absolute URL, and reports whether b is one.
func (v *values) target(e *Entry, b []byte) bool {
	b, _, _ = bytes.Cut(b, []byte("?"))
	if !bytes.HasPrefix(b, []byte("/")) && string(b) != "*" {
		scheme, rest, _ := bytes.Cut(b, []byte("://"))
		if !bytes.EqualFold(scheme, []byte("http")) && !bytes.EqualFold(scheme, []byte("https")) {
			return false
		}
		authority, _, hasPath := bytes.Cut(rest, []byte("/"))
		if b = rest[len(authority):]; !hasPath {
			b = []byte("/")
		}
		if e.Host == "" {
			e.Host = v.address(authority[bytes.LastIndexByte(authority, '@')+1:])
		}
	}
	e.Path = v.intern(b)
	return true
}
