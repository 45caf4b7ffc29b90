package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	loopback = "127.0.0.1:0"
	// patience bounds the forming of a cluster, and each request.
	patience = 30 * time.Second
	// checkTimeHeader brings the time of a check back to the client.
	checkTimeHeader = "Check-Time"
	healthPath      = "/healthz"
)

// cluster is the instances of one setup, and a client for them.
type cluster struct {
	nodes   []*node.Node
	servers []*http.Server
	urls    []string
	serving sync.WaitGroup
	client  *http.Client
}

// http2 lets a whole flood share one connection to each instance. Over HTTP/1 it
// would need two open files a request.
func http2() *http.Protocols {
	var p http.Protocols
	p.SetUnencryptedHTTP2(true)
	return &p
}

func startCluster(ctx context.Context, opts options, s setup) (*cluster, error) {
	c := &cluster{client: &http.Client{Timeout: patience, Transport: &http.Transport{Protocols: http2()}}}
	if err := c.start(ctx, opts, s); err != nil {
		c.stop()
		return nil, err
	}
	return c, nil
}

func (c *cluster) start(ctx context.Context, opts options, s setup) error {
	cfg := node.Config{
		Policy: &policy.Policy{
			Exempt: policy.Exempt{Paths: []string{healthPath}},
			Limits: []policy.Limit{{Name: "api", By: policy.ByToken, Rate: policy.PerMinute(int64(opts.limit))}},
		},
		GossipBind: loopback, MaxHold: s.maxHold, Logger: slog.New(slog.DiscardHandler),
		LeaveTimeout: 50 * time.Millisecond, // all leave together, so there is no one to hand over to
	}
	members := 1
	for range opts.nodes {
		n, err := node.Start(ctx, cfg)
		if err != nil {
			return err
		}
		c.nodes = append(c.nodes, n)
		if s.gossip {
			cfg.GossipJoin = append(slices.Clone(cfg.GossipJoin), n.GossipAddr())
			members = len(c.nodes)
		}
		if err := c.serve(n); err != nil {
			return err
		}
		// One at a time, or the streams of all the joins would be open together.
		if err := c.await(ctx, func(n *node.Node) bool { return n.Members() == members }); err != nil {
			return err
		}
	}
	if err := c.await(ctx, (*node.Node).Ready); err != nil {
		return err
	}
	// Connect now, so that the flood does arrive at once.
	for _, url := range c.urls {
		if _, err := c.get(ctx, url+healthPath, ""); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) serve(n *node.Node) error {
	listener, err := net.Listen("tcp", loopback)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: service(n), Protocols: http2(), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: floodFactor * maxLimit},
		ReadHeaderTimeout: patience, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	c.servers = append(c.servers, server)
	c.urls = append(c.urls, "http://"+listener.Addr().String())
	c.serving.Go(func() { _ = server.Serve(listener) }) // a fault shows as a failed request
	return nil
}

// stopwatch times the middleware: from entering it to its verdict.
type stopwatch struct {
	http.ResponseWriter
	started time.Time
}

func stopTiming(w http.ResponseWriter) {
	if s, ok := w.(*stopwatch); ok {
		took := time.Since(s.started)
		w.Header().Set(checkTimeHeader, fmt.Sprint(took.Nanoseconds()))
	}
}

// service is an API that does nothing, behind the limiter.
func service(n *node.Node) http.Handler {
	limit := httplimit.Middleware(n, httplimit.WithRefusal(func(w http.ResponseWriter, r *http.Request, res *node.Result) {
		stopTiming(w)
		httplimit.Refuse(w, r, res)
	}))
	api := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { stopTiming(w) }))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := &stopwatch{ResponseWriter: w}
		s.started = time.Now()
		api.ServeHTTP(s, r)
	})
}

// await waits until something is true of every node.
func (c *cluster) await(ctx context.Context, is func(*node.Node) bool) error {
	slow := errors.New("the instances did not all find each other in time; try fewer -nodes")
	ctx, cancel := context.WithTimeoutCause(ctx, patience, slow)
	defer cancel()
	for slices.ContainsFunc(c.nodes, func(n *node.Node) bool { return !is(n) }) {
		if err := sleep(ctx, time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) stop() {
	c.client.CloseIdleConnections()
	for _, server := range c.servers {
		server.Close()
	}
	for _, n := range c.nodes {
		c.serving.Go(func() { n.Close() })
	}
	c.serving.Wait()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
