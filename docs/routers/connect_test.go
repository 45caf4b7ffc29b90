package routers

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// recipe
func connectRefuse(w http.ResponseWriter, r *http.Request, res *node.Result) {
	code := connect.CodeResourceExhausted
	if res.Reason.Unavailable() {
		code = connect.CodeUnavailable
	}
	_ = connect.NewErrorWriter().Write(w, r, connect.NewError(code, errors.New(res.Reason.String())))
}

func giveStatus(ctx context.Context, err error) error {
	status := http.StatusOK
	if err != nil {
		status = httplimit.StatusOfCode(connect.CodeOf(err))
	}
	httplimit.SetStatus(ctx, status)
	return err
}

type connectStatus struct{}

func (connectStatus) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		res, err := next(ctx, req)
		return res, giveStatus(ctx, err)
	}
}

func (connectStatus) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return giveStatus(ctx, next(ctx, conn))
	}
}

func (connectStatus) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// end

type empty = emptypb.Empty

const (
	unaryLogin  = "/auth.Sessions/Login"
	streamLogin = "/auth.Sessions/Watch"
)

// connectService has what the generated NewSessionsHandler would return.
func connectService(opts ...connect.HandlerOption) (string, http.Handler) {
	check := func(req *connect.Request[empty]) error {
		if !isRight(req.Header()) {
			return connect.NewError(connect.CodeUnauthenticated, errors.New("wrong password"))
		}
		return nil
	}
	mux := http.NewServeMux()
	mux.Handle(unaryLogin, connect.NewUnaryHandler(unaryLogin, func(_ context.Context, req *connect.Request[empty]) (*connect.Response[empty], error) {
		return connect.NewResponse(&empty{}), check(req)
	}, opts...))
	mux.Handle(streamLogin, connect.NewServerStreamHandler(streamLogin, func(_ context.Context, req *connect.Request[empty], _ *connect.ServerStream[empty]) error {
		return check(req)
	}, opts...))
	return "/auth.Sessions/", mux
}

func connectMux(n *node.Node) http.Handler {
	mux := http.NewServeMux()
	// recipe
	limit := httplimit.Middleware(n, httplimit.WithRequest(giveRoute), httplimit.WithRefusal(connectRefuse))
	path, handler := connectService(connect.WithInterceptors(connectStatus{})) // your generated NewXHandler
	mux.Handle(path, limit(handler))
	// end
	mux.Handle("/other.Service/", limit(http.HandlerFunc(otherService)))
	return mux
}

// eachCall runs a test for each protocol, with a unary call and with a stream.
func eachCall(t *testing.T, policy string, serve func(*node.Node) http.Handler, test func(*testing.T, *site, login)) {
	for name, opts := range map[string][]connect.ClientOption{"Connect": nil, "gRPC": {connect.WithGRPC()}, "gRPC-Web": {connect.WithGRPCWeb()}} {
		for _, procedure := range []string{unaryLogin, streamLogin} {
			t.Run(name+procedure, func(t *testing.T) {
				s := startSite(t, policy, serve)
				client := connect.NewClient[empty, empty](s.Client(), s.URL+procedure, opts...)
				test(t, s, func(password string) int {
					req := connect.NewRequest(&empty{})
					req.Header().Set(passwordHeader, password)
					if err := call(t.Context(), client, procedure, req); err != nil {
						return httplimit.StatusOfCode(connect.CodeOf(err))
					}
					return http.StatusOK
				})
			})
		}
	}
}

func call(ctx context.Context, client *connect.Client[empty, empty], procedure string, req *connect.Request[empty]) error {
	if procedure == unaryLogin {
		_, err := client.CallUnary(ctx, req)
		return err
	}
	stream, err := client.CallServerStream(ctx, req)
	if err != nil {
		return err
	}
	defer stream.Close()
	for stream.Receive() {
		continue // the status comes after the last message
	}
	return stream.Err()
}

// Only resource_exhausted has the status 429. A client takes a plain 429 for unavailable.
func TestConnect(t *testing.T) {
	const shedding = "priorities: [{match: {path: /}, priority: low}]\nlimits: [{name: site, by: global, rate: 100/hour, cost: 45}]"
	for version, serve := range map[string]func(*node.Node) http.Handler{"v1": connectMux, "v2": connect2Mux} {
		t.Run(version+"/logins", func(t *testing.T) { eachCall(t, logins, serve, testLogins) })
		t.Run(version+"/patterns", func(t *testing.T) {
			eachCall(t, eachRoute, serve, func(t *testing.T, s *site, try login) {
				expect(t, try, right, 200, 200, 429)
				// A request with no pattern would be refused too.
				if got := s.post(t, "/other.Service/Call")(right); got != http.StatusNoContent {
					t.Errorf("another service answers %d", got)
				}
				s.expectMistakes(t, nil)
			})
		})
		t.Run(version+"/shedding", func(t *testing.T) {
			eachCall(t, shedding, serve, func(t *testing.T, _ *site, try login) { expect(t, try, right, 200, 503) })
		})
	}
}

func otherService(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }

func TestConnectWithoutTheInterceptor(t *testing.T) {
	serve := func(n *node.Node) http.Handler {
		_, handler := connectService()
		return httplimit.Middleware(n, httplimit.WithRefusal(connectRefuse))(handler)
	}
	eachCall(t, logins, serve, func(t *testing.T, _ *site, try login) { expect(t, try, wrong, 401, 401, 401, 429) })
}
