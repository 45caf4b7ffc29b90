package adapter

import (
	"maps"
	"net/http"
	"net/url"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node"
)

// Route gives the method, the host and the escaped path that limits match on.
type Route func(*http.Request) (method, host, path string)

// OwnRoute is the route that a request was sent to.
func OwnRoute(r *http.Request) (method, host, path string) {
	return r.Method, r.Host, sentPath(r.URL)
}

// sentPath returns a path as its client escaped it. URL.EscapedPath does not: one
// character such as | makes it escape the path afresh, and every %2F becomes a slash.
func sentPath(u *url.URL) string {
	if u.RawPath == "" {
		return u.EscapedPath()
	}
	// Middleware that rewrites Path may leave RawPath behind.
	path, err := url.PathUnescape(u.RawPath)
	if err != nil || path != u.Path {
		return u.EscapedPath()
	}
	return u.RawPath
}

// Describe reads one request under a policy. A [Gate] prepares the policy once for many.
func Describe(p *compiled.Policy, r *http.Request) node.Request {
	var req node.Request
	newReader(p).describe(&req, r, OwnRoute)
	return req
}

// reader reads requests for one policy.
type reader struct {
	policy     *compiled.Policy
	trustsNone bool
	form       addressForm
	// byHost says that a limit counts by the Host header, which net/http keeps apart from the rest.
	byHost bool
	// watchesStatus says that a limit has count_status or reset_status.
	watchesStatus bool
}

func newReader(p *compiled.Policy) *reader {
	x := &reader{policy: p, trustsNone: len(p.TrustedProxies()) == 0, form: formOf(p.AddressHeader())}
	for i := range p.NumLimits() {
		l := p.Limit(i)
		x.watchesStatus = x.watchesStatus || l.WatchesStatus()
		for j := range l.NumDimensions() {
			x.byHost = x.byHost || l.Dimension(j) == compiled.Dimension{Kind: compiled.DimensionHeader, Name: "Host"}
		}
	}
	return x
}

func (x *reader) describe(req *node.Request, r *http.Request, route Route) (fault addressFault) {
	req.Header, req.Query = r.Header, r.URL.RawQuery
	if values := r.Header[x.policy.TokenHeader()]; len(values) > 0 {
		req.Token = scheme.Token(values[0])
	}
	req.Addr, fault = x.addr(r)
	req.Method, req.Host, req.Path = route(r)
	if x.byHost {
		req.Header = make(map[string][]string, len(r.Header)+1)
		maps.Copy(req.Header, r.Header)
		req.Header["Host"] = []string{routing.CleanHost(req.Host)} // or each spelling would have a counter
	}
	return fault
}
