package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

const (
	// With net/http's default of 2 idle connections, a busy proxy dials for most
	// requests and runs out of ports.
	idleConns   = 1024
	dialTimeout = 10 * time.Second
	bufferSize  = 32 << 10
)

// proxy passes admitted requests to the upstream.
type proxy struct {
	node      *node.Node
	cfg       *config
	transport *http.Transport
	buffers   bufferPool
	errorLog  *log.Logger
	failures  rate.Sometimes
	declined  sync.Once
	// inFlight includes WebSockets, which an http.Server forgets once they are upgraded.
	inFlight atomic.Int64
}

func newProxy(n *node.Node, cfg *config) *proxy {
	return &proxy{
		node: n, cfg: cfg,
		errorLog: slog.NewLogLogger(n.Logger().Handler(), slog.LevelDebug),
		failures: rate.Sometimes{Interval: time.Second},
		transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSHandshakeTimeout: dialTimeout, ExpectContinueTimeout: time.Second,
			MaxIdleConnsPerHost: idleConns, IdleConnTimeout: 90 * time.Second,
			ForceAttemptHTTP2: true, DisableCompression: true,
		},
	}
}

func (p *proxy) handler() http.Handler {
	refuse := func(w http.ResponseWriter, r *http.Request, res *node.Result) {
		dropBody(w, r)
		httplimit.Refuse(w, r, res)
	}
	opts := []httplimit.Option{httplimit.WithRefusal(refuse), httplimit.WithCORS(p.cfg.corsOrigins...), httplimit.WithRequest(p.amend)}
	limited := httplimit.Middleware(p.node, opts...)(http.HandlerFunc(p.pass))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A target such as "http:login" has no path to match, yet an upstream may find one in it.
		if r.URL.Opaque != "" || r.Method == http.MethodConnect {
			dropBody(w, r)
			http.Error(w, "The request's target must be a path.", http.StatusBadRequest)
			return
		}
		p.inFlight.Add(1)
		defer p.inFlight.Add(-1)
		limited.ServeHTTP(w, r)
	})
}

// amend adds what a trusted gateway vouches for. A # goes on escaped, so it does not end the path.
func (p *proxy) amend(r *http.Request, req *node.Request) {
	req.Path = strings.ReplaceAll(req.Path, "#", "%23")
	p.cfg.gatewayHeaders.read(p.node, r, req)
}

func (p *proxy) pass(w http.ResponseWriter, r *http.Request) {
	// The limiter's headers are set aside, since ReverseProxy drops them after a 1xx
	// response, and adds the upstream's to them.
	limits := maps.Clone(w.Header())
	clear(w.Header())
	body := &watchedBody{ReadCloser: r.Body}
	unread := func() bool { return r.ContentLength != 0 && !body.ended.Load() }
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).EnableFullDuplex() // net/http's own writers all support it
	}
	reverse := httputil.ReverseProxy{
		Transport: p.transport, BufferPool: &p.buffers, ErrorLog: p.errorLog,
		Rewrite: func(pr *httputil.ProxyRequest) {
			p.rewrite(pr)
			if pr.Out.Body != nil {
				body.ReadCloser = pr.Out.Body
				pr.Out.Body = body
			}
		},
		ModifyResponse: func(res *http.Response) error {
			mergeLimits(res.Header, limits, time.Now())
			if res.Header["Content-Type"] == nil {
				w.Header()["Content-Type"] = nil // or the server would guess one
			}
			if unread() && res.StatusCode != http.StatusSwitchingProtocols {
				w.Header().Set("Connection", "close")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if r.Context().Err() == nil {
				p.failures.Do(func() {
					p.node.Logger().Warn("the upstream failed", "upstream", p.cfg.upstream.Host, "error", cause(err))
				})
			}
			maps.Copy(w.Header(), limits)
			if unread() {
				dropBody(w, r)
			}
			http.Error(w, "The upstream did not answer.", http.StatusBadGateway)
		},
	}
	reverse.ServeHTTP(w, r)
}

func (p *proxy) rewrite(pr *httputil.ProxyRequest) {
	in, out, policy := pr.In.Header, pr.Out.Header, p.node.Policy()
	pr.SetURL(p.cfg.upstream)
	setPath(pr.Out.URL, strings.TrimSuffix(p.cfg.upstream.EscapedPath(), "/")+sentPath(pr.In))
	// ReverseProxy drops the parameters it cannot parse.
	pr.Out.URL.RawQuery = pr.In.URL.RawQuery
	p.narrowUpgrade(out, in["Upgrade"])
	if !p.cfg.rewriteHost {
		pr.Out.Host = pr.In.Host
	}
	if !trusted(policy, pr.In) {
		maps.DeleteFunc(out, func(name string, _ []string) bool {
			// CGI and its heirs read an underscore as a hyphen.
			name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
			return strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip" || name == policy.Clients.AddressHeader ||
				p.cfg.gatewayHeaders.has(name)
		})
		pr.SetXForwarded()
		return
	}
	out["X-Forwarded-For"] = in["X-Forwarded-For"]
	pr.SetXForwarded()
	for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := in[name]; values != nil {
			out[name] = values
		}
	}
}

// cause describes a failure without its own words where those may quote the
// exchange, and so a token or a query.
func cause(err error) string {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Error()
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate.Error()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "the connection closed before the answer"
	}
	return "no valid HTTP exchange; check the scheme and port of -upstream"
}

// wait waits until no request is in flight.
func (p *proxy) wait(ctx context.Context) error {
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for p.inFlight.Load() > 0 {
		select {
		case <-poll.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// close gives requests that have been cut a moment to free their slots.
func (p *proxy) close() {
	ctx, cancel := context.WithTimeout(context.Background(), lingerTimeout)
	defer cancel()
	_ = p.wait(ctx) // a slot that is not freed now ends with its lease
	p.transport.CloseIdleConnections()
}

// watchedBody notes whether a request's body has been read to its end.
type watchedBody struct {
	io.ReadCloser
	ended atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	}
	return n, err
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return b[:]
	}
	return make([]byte, bufferSize)
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*[bufferSize]byte)(b)) }
