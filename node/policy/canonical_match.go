package policy

import (
	"net/netip"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/internal/wording"
)

const (
	// maxRoutes caps paths x hosts over the whole policy.
	maxRoutes = 100_000
	// segmentsPerRoute is how many segments make a path count once more.
	segmentsPerRoute = 8
	// maxParamPaths bounds the search for a wildcard's value, which tries each pattern in turn.
	maxParamPaths = 64

	patternForm = "expected a pattern such as /login, /api/, /users/{id}, /files/{rest...} or /login.{format}"
)

func (c *checker) match(at place, in Match) (out Match) {
	out.Methods = set(c, at.key("methods"), in.Methods, c.method)
	out.Hosts = set(c, at.key("hosts"), in.Hosts, c.host)
	if len(in.Paths) == 0 && !in.IsZero() {
		c.countRoutes(at, out, 0)
	}
	out.Paths = set(c, at.key("paths"), in.Paths, func(at place, text string) string {
		p, err := routing.Parse(text)
		switch {
		case err != nil:
			shown, _, _ := strings.Cut(text, "?") // a query may hold a token
			c.fail(at, "path %s: %v; %s", wording.Quote(shown), err, patternForm)
			return ""
		case p.Method != "" && len(out.Methods) > 0:
			c.fail(at, "path %s names a method, and so does methods; keep one", wording.Quote(text))
		case p.Method != "":
			c.method(at, p.Method)
		}
		c.countRoutes(at, out, p.NumSegments())
		return text
	})
	return out
}

// countRoutes counts a path of so many segments once for each host of its match.
func (c *checker) countRoutes(at place, m Match, segments int) {
	c.routes += max(1, len(m.Hosts)) * (1 + segments/segmentsPerRoute)
	if c.routes > maxRoutes {
		c.fail(at, "the policy has more than %d routes, counting each path once for each host", maxRoutes)
	}
}

func (c *checker) method(at place, text string) string {
	method := strings.ToUpper(text)
	if !wording.IsWord(text) || strings.ContainsAny(text, "*|") || method == "ANY" || method == "ALL" {
		c.fail(at, "%s is not a method; expected a list such as [GET, POST], or no methods key to match all", wording.Quote(text))
	}
	return method
}

func (c *checker) host(at place, text string) string {
	host := routing.CleanHost(text)
	name := strings.TrimPrefix(host, "*.")
	_, err := netip.ParseAddr(host)
	isAddress := err == nil
	isName := wording.IsWord(name) && !strings.Contains(name, "*")
	if !isAddress && !isName || strings.ContainsAny(text, "/%") || len(host) > routing.MaxHost {
		c.fail(at, "%s is not a host; expected an ASCII name with no scheme, such as api.example.com or *.example.com", wording.Quote(text))
	}
	return host
}

// params checks that each of a limit's paths has each wildcard that the limit counts by.
func (c *checker) params(at place, l *Limit) {
	for _, by := range l.By.parts() {
		name, isParam := strings.CutPrefix(by, string(ByParam("")))
		if !isParam || c.err != nil {
			continue
		}
		if n := len(l.Match.Paths); n == 0 || n > maxParamPaths {
			c.fail(at.key("by"), `by: param: needs a match with 1 to %d paths, such as match: {path: "/users/{id}"}`, maxParamPaths)
		}
		for _, text := range l.Match.Paths {
			p, _ := routing.Parse(text) // match has refused a bad one
			if !p.HasWildcard(name) {
				c.fail(at.key("match").key("paths"), "it counts by %s, and path %s has no wildcard {%s}", by, wording.Quote(text), name)
			}
		}
	}
}
