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

// Describe reads a request under a policy, as a [Gate] does, but reports no mistake.
func Describe(p *compiled.Policy, r *http.Request) node.Request {
	var req node.Request
	describe(p, &req, r, OwnRoute)
	return req
}

func describe(p *compiled.Policy, req *node.Request, r *http.Request, route Route) (fault addressFault) {
	req.Header = r.Header
	req.Query = r.URL.RawQuery
	if values := r.Header[p.Clients.TokenHeader]; len(values) > 0 {
		req.Token = scheme.Token(values[0])
	}
	req.Addr, fault = clientAddr(p, r)
	req.Method, req.Host, req.Path = route(r)
	// net/http keeps Host apart from the other headers.
	if p.CountsByHostHeader {
		req.Header = make(map[string][]string, len(r.Header)+1)
		maps.Copy(req.Header, r.Header)
		req.Header["Host"] = []string{routing.CleanHost(req.Host)} // or each spelling would have a counter
	}
	return fault
}
