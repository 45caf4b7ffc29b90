package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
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

// sockets are the listeners. Those that are off are nil.
type sockets struct{ main, admin, envoy, api net.Listener }

// listen binds every address that is on. Close the sockets even if it fails.
func (s *sockets) listen(cfg *config) (err error) {
	bind := func(flag, addr string) net.Listener {
		if addr == "" {
			return nil
		}
		socket, failure := net.Listen("tcp", addr)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s needs a free host:port: %w", flag, failure))
		}
		return socket
	}
	s.main = bind("-listen", cfg.listen)
	s.admin = bind("-admin", cfg.admin)
	s.envoy = bind("-envoy-listen", cfg.envoyListen)
	s.api = bind("-api-listen", cfg.apiListen)
	return err
}

func (s *sockets) close() {
	for _, l := range []net.Listener{s.main, s.admin, s.envoy, s.api} {
		if l != nil {
			l.Close()
		}
	}
}

// servers is everything that answers requests on behalf of a node.
type servers struct {
	cfg  *config
	node *node.Node

	// clients serve -listen and -api-listen. A stop waits for their requests.
	clients []*http.Server
	// admin answers until the others have stopped. It, envoy and proxy are nil if they are off.
	admin *http.Server
	envoy *grpc.Server
	proxy *proxy
	// bound has the addresses that are served, for the log.
	bound []slog.Attr

	// abort ends the context of every client's request, which is what closes a WebSocket.
	abort    context.CancelFunc
	draining atomic.Bool
	// ended has room for what each server's Serve returns. Before a stop, that is a failure.
	ended      chan error
	goroutines sync.WaitGroup
}

// start serves every socket. Call stop even if it fails.
func (s *servers) start(sockets *sockets, metrics prometheus.Gatherer) error {
	n, cfg := s.node, s.cfg
	requests, abort := context.WithCancel(context.Background())
	s.abort = abort
	s.ended = make(chan error, 4)
	forClients := func(h http.Handler) *http.Server {
		server := newServer(h, n.Logger())
		server.BaseContext = func(net.Listener) context.Context { return requests }
		s.clients = append(s.clients, server)
		return server
	}

	// A bad token file fails one of the first two, before any client is served.
	if sockets.admin != nil {
		h, err := admin.Handler(n, admin.Config{TokenFile: cfg.adminTokenFile, Gatherer: metrics})
		if err != nil {
			return err
		}
		s.admin = newServer(s.unreadyWhileDraining(h), n.Logger())
		s.admin.ReadTimeout = adminTimeout
		s.admin.WriteTimeout = adminTimeout
		s.serve("admin", sockets.admin, s.admin.Serve)
	}
	if sockets.api != nil {
		h, err := api.Handler(n, cfg.apiTokenFile)
		if err != nil {
			return err
		}
		server := forClients(h)
		server.ReadTimeout = headerTimeout
		s.serve("api", sockets.api, server.Serve)
	}
	if sockets.envoy != nil {
		s.envoy = envoy.NewServer(n, func() bool { return n.Ready() && !s.draining.Load() })
		s.serve("envoy", sockets.envoy, s.envoy.Serve)
	}
	switch {
	case cfg.upstream != nil:
		s.proxy = newProxy(n, cfg)
		s.serve("listen", sockets.main, forClients(s.proxy.handler()).Serve)
		s.bound = append(s.bound, slog.String("upstream", cfg.upstream.String()))
	case sockets.main != nil:
		s.serve("listen", sockets.main, forClients(forwardAuth(n, cfg)).Serve)
	}
	return nil
}

func (s *servers) serve(name string, socket net.Listener, serve func(net.Listener) error) {
	s.bound = append(s.bound, slog.String(name, socket.Addr().String()))
	s.goroutines.Go(func() { s.ended <- serve(socket) })
}

// newServer sets no timeout on a whole request or response, which would cut streams.
func newServer(h http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: h, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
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
	var shutdowns errgroup.Group
	for _, server := range s.clients {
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
	for _, server := range s.clients {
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
