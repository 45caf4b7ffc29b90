package serve

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// forwardAuth tells a gateway whether to pass a request on.
func forwardAuth(n *node.Node, cfg *config) http.Handler {
	g := &gateway{node: n, headers: cfg.gatewayHeaders, refuseStatus: cfg.refuseStatus}
	limit := httplimit.Middleware(n, httplimit.WithRoute(g.route), httplimit.WithRequest(g.amend), httplimit.WithUnseenResponse(),
		httplimit.WithRefusal(g.refuse), httplimit.WithCORS(cfg.corsOrigins...))
	limited := limit(http.HandlerFunc(dropBody))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked := r.Context()
		if cfg.maxWait > 0 {
			// A request whose turn would come after the deadline is refused at once.
			ctx, cancel := context.WithTimeout(asked, cfg.maxWait)
			defer cancel()
			r = r.WithContext(ctx)
		}
		limited.ServeHTTP(w, r)
		if asked.Err() != nil {
			n.ReportMistake("gateway_hung_up", "", "the gateway hung up before its answer; if it timed out, "+
				"it may have let the request pass: keep -max-wait under the gateway's timeout")
		}
	})
}

type gateway struct {
	node         *node.Node
	headers      gatewayHeaders
	refuseStatus int
}

// amend adds the query of the request which a trusted gateway holds, and what it vouches for.
func (g *gateway) amend(r *http.Request, req *node.Request) {
	uri := last(r.Header["X-Forwarded-Uri"])
	if uri != "" && trusted(g.node.Policy(), r) {
		_, req.Query, _ = strings.Cut(uri, "?")
	}
	g.headers.read(g.node, r, req)
}

// route is that of the request which a trusted gateway holds.
func (g *gateway) route(r *http.Request) (method, host, path string) {
	method = last(r.Header["X-Forwarded-Method"])
	hosts := last(r.Header["X-Forwarded-Host"])
	uri := last(r.Header["X-Forwarded-Uri"])
	if !believed(g.node, r, "X-Forwarded-Method, -Host and -Uri") {
		return r.Method, r.Host, sentPath(r)
	}
	if uri == "" && cmp.Or(r.Header.Get("X-Original-Uri"), r.Header.Get("X-Original-Url")) != "" {
		g.node.ReportMistake("missing_route", "", "a trusted gateway sends X-Original-Uri or -Url, which is not read, so limits "+
			"are matched on the path that it asks on; have it send X-Forwarded-Method, -Host and -Uri")
	}
	host = r.Host
	if hosts != "" {
		host = strings.TrimSpace(hosts[strings.LastIndexByte(hosts, ',')+1:])
	}
	return cmp.Or(method, r.Method), host, pathOf(cmp.Or(uri, r.RequestURI))
}

// believed reports whether a request's peer is trusted. If not, it reports that what the
// peer has sent is ignored.
func believed(n *node.Node, r *http.Request, what string) bool {
	if trusted(n.Policy(), r) {
		return true
	}
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	n.ReportMistake("untrusted_gateway", peer, "ignoring "+what+" from a peer that is not trusted; "+
		"if it is your gateway, list it under clients.trusted_proxies in the policy")
	return false
}

// last returns the value that the nearest proxy wrote.
func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

func trusted(p *compiled.Policy, r *http.Request) bool {
	return p.Trusts(adapter.ParsePeer(r.RemoteAddr))
}

// refuse can put the real answer in headers, for nginx, which takes only 401 and
// 403 as a refusal and drops the body.
func (g *gateway) refuse(w http.ResponseWriter, r *http.Request, res *node.Result) {
	dropBody(w, r)
	if g.refuseStatus == 0 {
		httplimit.Refuse(w, r, res)
		return
	}
	answer := &heldAnswer{ResponseWriter: w}
	httplimit.Refuse(answer, r, res)
	w.Header().Set("X-Ratelimit-Status", strconv.Itoa(answer.status))
	w.Header().Set("X-Ratelimit-Problem", strings.TrimSpace(answer.body.String()))
	// nginx keeps the connection only if the answer has no body.
	w.Header().Del("Content-Type")
	w.WriteHeader(g.refuseStatus)
}

// heldAnswer keeps a status and a body from being sent.
type heldAnswer struct {
	http.ResponseWriter
	status int
	body   bytes.Buffer
}

func (a *heldAnswer) WriteHeader(status int)      { a.status = status }
func (a *heldAnswer) Write(p []byte) (int, error) { return a.body.Write(p) }
