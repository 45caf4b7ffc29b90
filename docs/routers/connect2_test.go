package routers

import (
	"context"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// recipe
func connect2Limit(n *node.Node, mux *http.ServeMux) http.Handler {
	refuse := func(w http.ResponseWriter, r *http.Request, res *node.Result) {
		code := connect.CodeResourceExhausted
		if res.Reason.Unavailable() {
			code = connect.CodeUnavailable
		}
		_ = connecthttp.NewErrorWriter().Write(w, r, connect.NewError(code, res.Reason.String()))
	}
	limited := httplimit.Middleware(n, httplimit.WithRequest(giveRoute), httplimit.WithRefusal(refuse))(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, r.Pattern = mux.Handler(r)
		limited.ServeHTTP(w, r)
	})
}

func connect2Status(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		err := next(ctx, spec, stream)
		status := http.StatusOK
		if err != nil {
			status = httplimit.StatusOfCode(connect.CodeOf(err))
		}
		httplimit.SetStatus(ctx, status)
		return err
	}
}

// end

func connect2Mux(n *node.Node) http.Handler {
	check := func(ctx context.Context, _ connect.Spec, stream connect.ServerStream) error {
		if err := stream.Receive(&empty{}); err != nil {
			return err
		}
		if call, _ := connect.CallInfoForServerContext(ctx); call.RequestHeader().Get(passwordHeader) != right {
			return connect.NewError(connect.CodeUnauthenticated, "wrong password")
		}
		return stream.Send(&empty{})
	}
	server := connect.NewServer(connect2Status)
	server.Register(
		connect.Method{Spec: connect.Spec{Procedure: unaryLogin}, Handler: check},
		connect.Method{Spec: connect.Spec{Procedure: streamLogin, StreamType: connect.StreamTypeServer}, Handler: check},
	)
	mux := http.NewServeMux()
	connecthttp.Mount(mux, server)
	mux.HandleFunc("/other.Service/", otherService)
	return connect2Limit(n, mux)
}
