package serve

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/api"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/envoy"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/admin"
)

const (
	headerTimeout = 10 * time.Second
	// idleTimeout outlasts that of common gateways, so that it is they who close.
	idleTimeout    = 3 * time.Minute
	maxHeaderBytes = 128 << 10
	adminTimeout   = time.Minute
	// lingerTimeout is how long the rest of an unwanted body may take to arrive.
	lingerTimeout = time.Second
)

// servers is everything that answers requests on behalf of a node.
type servers struct {
	cfg     *config
	node    *node.Node
	sockets *sockets

	// Those that are off are nil.
	main, admin, api *http.Server
	envoy            *grpc.Server
	proxy            *proxy // nil for forward-auth
	// abort ends the context of every request, which is what closes a WebSocket.
	abort      context.CancelFunc
	draining   atomic.Bool
	failed     chan error
	goroutines sync.WaitGroup
}

func startServers(cfg *config, n *node.Node, metrics prometheus.Gatherer, sockets *sockets) (*servers, error) {
	s := &servers{cfg: cfg, node: n, sockets: sockets, failed: make(chan error, 1)}
	if err := s.prepare(metrics); err != nil {
		return nil, err
	}
	base, abort := context.WithCancel(context.Background())
	s.abort = abort
	for server, socket := range map[*http.Server]net.Listener{s.main: sockets.main, s.admin: sockets.admin, s.api: sockets.api} {
		if server == nil {
			continue
		}
		if server != s.admin {
			server.BaseContext = func(net.Listener) context.Context { return base }
		}
		s.start(server.Serve, socket)
	}
	if sockets.envoy != nil {
		s.envoy = envoy.NewServer(n, func() bool { return n.Ready() && !s.draining.Load() })
		s.start(s.envoy.Serve, sockets.envoy)
	}
	return s, nil
}

// prepare makes the HTTP servers and starts none, so that an error leaves nothing running.
func (s *servers) prepare(metrics prometheus.Gatherer) error {
	n, cfg := s.node, s.cfg
	if s.sockets.admin != nil {
		h, err := admin.Handler(n, admin.Config{TokenFile: cfg.adminTokenFile, Gatherer: metrics})
		if err != nil {
			return err
		}
		s.admin = newServer(s.unreadyWhileDraining(h), n.Logger())
		s.admin.ReadTimeout, s.admin.WriteTimeout = adminTimeout, adminTimeout
	}
	if s.sockets.api != nil {
		h, err := api.Handler(n, cfg.apiTokenFile)
		if err != nil {
			return err
		}
		s.api = newServer(h, n.Logger())
		s.api.ReadTimeout = headerTimeout
	}
	switch {
	case cfg.upstream != nil:
		s.proxy = newProxy(n, cfg)
		s.main = newServer(s.proxy.handler(), n.Logger())
	case s.sockets.main != nil:
		s.main = newServer(forwardAuth(n, cfg), n.Logger())
	}
	return nil
}

// newServer sets no timeout on a whole request or response, which would cut streams.
func newServer(h http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: h, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

func (s *servers) start(serve func(net.Listener) error, l net.Listener) {
	s.goroutines.Go(func() {
		if err := serve(l); err != nil && !errors.Is(err, http.ErrServerClosed) {
			select {
			case s.failed <- err:
			default:
			}
		}
	})
}

// addresses gives the bound addresses as a log line's attributes.
func (s *servers) addresses() []any {
	var attrs []any
	if s.main != nil {
		attrs = append(attrs, "listen", s.sockets.main.Addr().String())
	}
	attrs = append(attrs, "gossip", s.node.GossipAddr())
	if s.api != nil {
		attrs = append(attrs, "api", s.sockets.api.Addr().String())
	}
	if s.sockets.admin != nil {
		attrs = append(attrs, "admin", s.sockets.admin.Addr().String())
	}
	if s.sockets.envoy != nil {
		attrs = append(attrs, "envoy", s.sockets.envoy.Addr().String())
	}
	if s.main == nil {
		return append(attrs, "mode", "api")
	}
	if s.proxy == nil {
		return append(attrs, "mode", "forward-auth")
	}
	return append(attrs, "mode", "proxy", "upstream", s.cfg.upstream.String())
}

func (s *servers) unreadyWhileDraining(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" && s.draining.Load() {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// drain gives a load balancer time to see that the node is going.
func (s *servers) drain() {
	s.draining.Store(true)
	time.Sleep(s.cfg.drainDelay)
}

// stop lets requests in flight finish until the shutdown timeout, and cuts the rest.
func (s *servers) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), s.cfg.shutdownTimeout)
	defer cancel()
	var calls sync.WaitGroup
	if s.envoy != nil {
		calls.Go(s.envoy.GracefulStop)
		defer context.AfterFunc(ctx, s.envoy.Stop)()
	}
	serving := slices.DeleteFunc([]*http.Server{s.main, s.api}, func(server *http.Server) bool { return server == nil })
	var shutdowns errgroup.Group
	for _, server := range serving {
		shutdowns.Go(func() error { return server.Shutdown(ctx) })
	}
	err := shutdowns.Wait()
	if err == nil && s.proxy != nil {
		err = s.proxy.wait(ctx)
	}
	if err != nil {
		s.node.Logger().Warn("cutting the requests still in flight; -shutdown-timeout gives them longer", "waited", s.cfg.shutdownTimeout)
	}
	s.abort()
	for _, server := range serving {
		server.Close()
	}
	if s.proxy != nil {
		s.proxy.close()
	}
	calls.Wait()
	if s.admin != nil {
		s.admin.Close()
	}
	s.goroutines.Wait()
}

// dropBody closes the connection of a request whose body will not be read to its
// end. The server would otherwise wait for the rest, for as long as the client likes.
func dropBody(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(lingerTimeout)) // it fails only on a closed connection
	}
}
