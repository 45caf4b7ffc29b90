package serve

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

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

	main, admin *http.Server
	envoy       *grpc.Server
	proxy       *proxy // nil for forward-auth
	// abort ends the context of every request, which is what closes a WebSocket.
	abort      context.CancelFunc
	draining   atomic.Bool
	failed     chan error
	goroutines sync.WaitGroup
}

func startServers(cfg *config, n *node.Node, metrics prometheus.Gatherer, sockets *sockets) (*servers, error) {
	s := &servers{cfg: cfg, node: n, sockets: sockets, failed: make(chan error, 1)}
	if sockets.admin != nil {
		api, err := admin.Handler(n, admin.Config{TokenFile: cfg.adminTokenFile, Gatherer: metrics})
		if err != nil {
			return nil, err
		}
		s.admin = newServer(s.unreadyWhileDraining(api), n.Logger())
		s.admin.ReadTimeout, s.admin.WriteTimeout = adminTimeout, adminTimeout
		s.start(s.admin.Serve, sockets.admin)
	}
	if sockets.envoy != nil {
		s.envoy = envoy.NewServer(n, func() bool { return n.Ready() && !s.draining.Load() })
		s.start(s.envoy.Serve, sockets.envoy)
	}
	if cfg.upstream != nil {
		s.proxy = newProxy(n, cfg)
		s.main = newServer(s.proxy.handler(), n.Logger())
	} else {
		s.main = newServer(forwardAuth(n, cfg), n.Logger())
	}
	base, abort := context.WithCancel(context.Background())
	s.main.BaseContext, s.abort = func(net.Listener) context.Context { return base }, abort
	s.start(s.main.Serve, sockets.main)
	return s, nil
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
	attrs := []any{"listen", s.sockets.main.Addr().String(), "gossip", s.node.GossipAddr()}
	if s.sockets.admin != nil {
		attrs = append(attrs, "admin", s.sockets.admin.Addr().String())
	}
	if s.sockets.envoy != nil {
		attrs = append(attrs, "envoy", s.sockets.envoy.Addr().String())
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
	err := s.main.Shutdown(ctx)
	if err == nil && s.proxy != nil {
		err = s.proxy.wait(ctx)
	}
	if err != nil {
		s.node.Logger().Warn("cutting the requests still in flight; -shutdown-timeout gives them longer", "waited", s.cfg.shutdownTimeout)
	}
	s.abort()
	s.main.Close()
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
