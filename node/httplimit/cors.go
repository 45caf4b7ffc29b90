package httplimit

import (
	"log/slog"
	"net/http"
	"slices"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
)

// cors is the set of origins given to [WithCORS].
type cors map[string]bool

func newCORS(origins []string, log *slog.Logger) cors {
	c := cors{}
	for _, text := range origins {
		origin, err := adapter.ParseOrigin(text)
		if err != nil {
			log.Warn("ignoring an origin given to WithCORS", "error", err)
			continue
		}
		c[origin] = true
	}
	return c
}

// allowedOrigin returns a refusal's Access-Control-Allow-Origin, or "" if it has none.
func (c cors) allowedOrigin(r *http.Request) string {
	switch origin := r.Header.Get("Origin"); {
	case c[origin]:
		return origin
	case origin != "" && c[adapter.AnyOrigin]:
		return adapter.AnyOrigin
	}
	return ""
}

// isPreflight reports whether a request is a browser's question before a call. One with
// a body or credentials is not, and could have the handler do real work for free.
func isPreflight(r *http.Request, req *node.Request) bool {
	return req.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != "" &&
		r.ContentLength == 0 && req.Token == "" && r.Header["Cookie"] == nil
}

// preflightLimits returns the limits that a request meets only because its method is OPTIONS.
func preflightLimits(p *compiled.Policy, req *node.Request) []string {
	const unnamedMethod = "?" // no policy can hold it
	general := p.Match(nil, unnamedMethod, req.Host, req.Path).Hits
	var names []string
	for _, hit := range p.Match(nil, req.Method, req.Host, req.Path).Hits {
		if !slices.ContainsFunc(general, func(h compiled.Hit) bool { return h.Limit == hit.Limit }) {
			names = append(names, p.Limits[hit.Limit].Name)
		}
	}
	return names
}

// exposeFields lets a page that may read a response read the limiter's fields in it.
func exposeFields(h http.Header, origin string) {
	const names = "Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset"
	if origin != "" && !slices.Contains(h["Access-Control-Expose-Headers"], names) {
		h.Add("Access-Control-Expose-Headers", names)
	}
}

// shareRefusal lets a page read a refusal, which the handler has no part in.
func shareRefusal(h http.Header, origin string) {
	if origin == "" {
		return
	}
	exposeFields(h, origin)
	h.Add("Vary", "Origin")
	h.Set("Access-Control-Allow-Origin", origin)
	if origin != adapter.AnyOrigin {
		h.Set("Access-Control-Allow-Credentials", "true")
	}
}
