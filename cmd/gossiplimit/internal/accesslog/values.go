package accesslog

import (
	"crypto/sha256"
	"math"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// maxShared caps each memo. Past it, values are worked out afresh.
const maxShared = 1 << 20

// memo remembers what each spelling has meant, since a log repeats them endlessly.
type memo[V any] map[string]V

// get gives read a copy of text, so that nothing it returns keeps a whole line in memory.
func (m memo[V]) get(text string, read func(string) V) V {
	value, known := m[text]
	if known {
		return value
	}
	text = strings.Clone(text)
	value = read(text)
	if len(m) < maxShared {
		m[text] = value
	}
	return value
}

const longestHostName = 253

var (
	// hostName wants a letter in the last label, so that a broken address is not taken for a name.
	hostName = regexp.MustCompile(`^(?:\w[\w-]*\.)*(?:\w[\w-]*)?[A-Za-z][\w-]*\.?$`)
	// noClient has the words that servers log where they have no address.
	noClient = []string{"unknown", "unix", "null", "none"}
	schemes  = []string{"http", "https", "ws", "wss"}
)

// values reads the parts that all formats have in common, and keeps one copy
// of each.
type values struct {
	policy    *compiled.Policy
	texts     memo[string]
	addresses memo[string]
	digests   memo[*policy.TokenDigest] // by the digest of the spelling, so that no token is kept

	parameters []string // those of a query that the policy counts by
}

func newValues(p *compiled.Policy) values {
	v := values{policy: p, texts: memo[string]{}, addresses: memo[string]{}, digests: memo[*policy.TokenDigest]{}}
	for _, l := range p.Limits {
		for _, d := range l.Dimensions {
			if d.Kind == compiled.DimensionQuery {
				v.parameters = append(v.parameters, d.Name)
			}
		}
	}
	return v
}

func (v *values) intern(text string) string {
	return v.texts.get(text, func(own string) string { return own })
}

// name returns text, or nothing if text would not stay text on a terminal.
func (v *values) name(text string) string {
	if !isText(text) {
		return ""
	}
	return v.intern(text)
}

func isText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func (v *values) address(text string) string { return v.addresses.get(text, readAddress) }

// readAddress returns the first address or host name in text, without its port, and with
// one spelling for each IP address. It returns nothing for any other text.
func readAddress(text string) string {
	first, _, _ := strings.Cut(text, ",")
	first = withoutPort(strings.TrimSpace(first))
	if addr, err := netip.ParseAddr(first); err == nil && isText(text) {
		return addr.Unmap().String()
	}
	if len(first) > longestHostName || !hostName.MatchString(first) || slices.Contains(noClient, strings.ToLower(first)) {
		return ""
	}
	return first
}

func withoutPort(s string) string {
	if host, port, err := net.SplitHostPort(s); err == nil && port != "" && isDigits(port) {
		return host
	}
	return strings.Trim(s, "[]")
}

// token returns nil for the placeholder that Caddy and Traefik log in place of
// a credential, which would otherwise make all clients one.
func (v *values) token(header string) *policy.TokenDigest {
	if header == "" {
		return nil
	}
	spelling := sha256.Sum256([]byte(header))
	return v.digests.get(string(spelling[:]), func(string) *policy.TokenDigest {
		token := scheme.Token(header)
		if token == "" || strings.EqualFold(strings.Trim(token, "[]<>"), "REDACTED") {
			return nil
		}
		return new(scheme.Digest(v.policy, token))
	})
}

// request fills e from a request line. Garbage, such as "-" or a TLS greeting,
// was still a request, but has no method or path.
func (v *values) request(e *Entry, line string) {
	method, target, _ := strings.Cut(line, " ")
	if i := strings.LastIndexByte(target, ' '); i >= 0 && strings.HasPrefix(target[i:], " HTTP/") {
		target = target[:i]
	}
	if method == "" || strings.ContainsFunc(method, func(r rune) bool { return r != '-' && (r > unicode.MaxASCII || !unicode.IsLetter(r)) }) {
		return
	}
	if (v.target(e, strings.TrimSpace(target)) || method == "CONNECT") && e.Method == "" {
		e.Method = v.intern(method)
	}
}

// target fills e from a path or an absolute URL, and reports whether text is one.
func (v *values) target(e *Entry, text string) bool {
	text, query, _ := strings.Cut(text, "?")
	if !strings.HasPrefix(text, "/") && text != "*" {
		scheme, rest, _ := strings.Cut(text, "://")
		if !slices.Contains(schemes, strings.ToLower(scheme)) {
			return false
		}
		authority, _, hasPath := strings.Cut(rest, "/")
		text = rest[len(authority):]
		if !hasPath {
			text = "/"
		}
		if e.Host == "" {
			e.Host = v.address(authority[strings.LastIndexByte(authority, '@')+1:])
		}
	}
	e.Path, e.Query = v.intern(text), v.query(query)
	return true
}

// query returns the parameters that the policy counts by.
func (v *values) query(text string) string {
	if len(v.parameters) == 0 || text == "" {
		return ""
	}
	pairs := url.Values{}
	for _, name := range v.parameters {
		if value := routing.QueryValue(text, name); value != "" {
			pairs.Set(name, value)
		}
	}
	return v.intern(pairs.Encode())
}

// status returns 0 for what servers log where there was no response, such as - or -1.
func (v *values) status(text string) int {
	if !v.policy.WatchesStatus {
		return 0
	}
	number, _ := cutWord(text) // as in "401 Unauthorized"
	status, err := strconv.ParseFloat(number, 64)
	if err != nil || status < 100 || status > 599 || status != math.Trunc(status) {
		return 0
	}
	return int(status)
}
