package accesslog

import (
	"bytes"
	"crypto/sha256"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// maxShared caps each table of shared values. Past it, values are only copied.
const maxShared = 1 << 20

const longestHostName = 253

var (
	// hostName wants a letter in the last label, so that a broken address is not taken for a name.
	hostName = regexp.MustCompile(`^(?:\w[\w-]*\.)*(?:\w[\w-]*)?[A-Za-z][\w-]*\.?$`)
	// noClient has the words that servers log where they have no address.
	noClient = []string{"unknown", "unix", "null", "none"}
	schemes  = []string{"http", "https", "ws", "wss"}
)

// values reads the parts that all formats have in common, and keeps one copy
// of each, since a log repeats them endlessly.
type values struct {
	policy    *compiled.Policy
	strings   map[string]string
	addresses map[string]string                         // from the spelling in the log
	digests   map[[sha256.Size]byte]*policy.TokenDigest // from the digest of the spelling in the log

	parameters  []string // those of a query that the policy counts by
	wantsStatus bool

	lastStamp string
	lastTime  time.Time
}

func newValues(p *compiled.Policy) values {
	v := values{
		policy:    p,
		strings:   map[string]string{},
		addresses: map[string]string{},
		digests:   map[[sha256.Size]byte]*policy.TokenDigest{},
	}
	for i := range p.NumLimits() {
		l := p.Limit(i)
		v.wantsStatus = v.wantsStatus || l.WatchesStatus()
		for j := range l.NumDimensions() {
			if d := l.Dimension(j); d.Kind == compiled.DimensionQuery {
				v.parameters = append(v.parameters, d.Name)
			}
		}
	}
	return v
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
	if len(b) == 0 || !isText(b) {
		return ""
	}
	return v.intern(b)
}

func isText(b []byte) bool {
	return utf8.Valid(b) && !bytes.ContainsFunc(b, unicode.IsControl)
}

// address returns the first address or host name in b, without its port, and with
// one spelling for each IP address. It returns nothing for any other text.
func (v *values) address(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	s, ok := v.addresses[string(b)]
	if ok {
		return s
	}
	spelling := string(b)
	s, _, _ = strings.Cut(spelling, ",")
	s = withoutPort(strings.TrimSpace(s))
	addr, err := netip.ParseAddr(s)
	switch {
	case err == nil && isText(b):
		s = addr.Unmap().String()
	case len(s) > longestHostName || !hostName.MatchString(s) || slices.Contains(noClient, strings.ToLower(s)):
		s = ""
	}
	if len(v.addresses) < maxShared {
		v.addresses[spelling] = s
	}
	return s
}

func withoutPort(s string) string {
	if host, port, err := net.SplitHostPort(s); err == nil && port != "" && isDigits(port) {
		return host
	}
	return strings.Trim(s, "[]")
}

// token returns nil for the placeholder that Caddy and Traefik log in place of
// a credential, which would otherwise make all clients one.
func (v *values) token(header []byte) *policy.TokenDigest {
	if len(header) == 0 {
		return nil
	}
	spelling := sha256.Sum256(header)
	digest, known := v.digests[spelling]
	if known {
		return digest
	}
	token := describe(v.policy, "", v.policy.TokenHeader(), string(header)).Token
	if token != "" && !strings.EqualFold(strings.Trim(token, "[]<>"), "REDACTED") {
		digest = new(policy.DigestToken(httplimit.UsualToken(v.policy, token)))
	}
	if len(v.digests) < maxShared {
		v.digests[spelling] = digest
	}
	return digest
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
	b, query, _ := bytes.Cut(b, []byte("?"))
	if !bytes.HasPrefix(b, []byte("/")) && string(b) != "*" {
		scheme, rest, _ := bytes.Cut(b, []byte("://"))
		if !slices.ContainsFunc(schemes, func(s string) bool { return strings.EqualFold(s, string(scheme)) }) {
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
	e.Path, e.Query = v.intern(b), v.query(query)
	return true
}

// query returns the parameters that the policy counts by.
func (v *values) query(b []byte) string {
	if len(v.parameters) == 0 || len(b) == 0 {
		return ""
	}
	pairs := url.Values{}
	for _, name := range v.parameters {
		if value := routing.QueryValue(string(b), name); value != "" {
			pairs.Set(name, value)
		}
	}
	return v.intern([]byte(pairs.Encode()))
}

// status returns 0 for what servers log where there was no response, such as - or -1.
func (v *values) status(b []byte) int {
	if !v.wantsStatus {
		return 0
	}
	status, err := strconv.Atoi(string(b))
	if err != nil || status < 100 || status > 599 {
		return 0
	}
	return status
}
