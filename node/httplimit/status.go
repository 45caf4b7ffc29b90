package httplimit

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/felixge/httpsnoop"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
)

// SetStatus gives the status that count_status and reset_status go by, for the request
// that ctx belongs to. It is for a response that the middleware does not see: one that a
// router writes by its own means, or an RPC, which fails under status 200. The last call
// beats what is written. After ctx has ended, it makes the request count.
func SetStatus(ctx context.Context, status int) { adapter.SetStatus(ctx, status) }

// codeStatuses is the mapping of google.rpc.Code, without the codes that are 500.
var codeStatuses = map[uint32]int{
	0:  http.StatusOK,
	1:  499,                           // CANCELLED
	3:  http.StatusBadRequest,         // INVALID_ARGUMENT
	4:  http.StatusGatewayTimeout,     // DEADLINE_EXCEEDED
	5:  http.StatusNotFound,           // NOT_FOUND
	6:  http.StatusConflict,           // ALREADY_EXISTS
	7:  http.StatusForbidden,          // PERMISSION_DENIED
	8:  http.StatusTooManyRequests,    // RESOURCE_EXHAUSTED
	9:  http.StatusBadRequest,         // FAILED_PRECONDITION
	10: http.StatusConflict,           // ABORTED
	11: http.StatusBadRequest,         // OUT_OF_RANGE
	12: http.StatusNotImplemented,     // UNIMPLEMENTED
	14: http.StatusServiceUnavailable, // UNAVAILABLE
	16: http.StatusUnauthorized,       // UNAUTHENTICATED
}

// StatusOfCode returns the HTTP status that stands for a code of gRPC or Connect.
func StatusOfCode[Code ~uint32](code Code) int {
	return cmp.Or(codeStatuses[uint32(code)], http.StatusInternalServerError)
}

// statusWatch notes the status of a response, for count_status and reset_status.
type statusWatch struct {
	request *http.Request
	header  http.Header // the response's
	// code is adapter.NoStatus until the response begins.
	code atomic.Int64
}

// These codes are of responses that have begun, and whose status is not known.
const (
	// hijacked is a response that the handler wrote to the connection itself.
	hijacked = adapter.Abandoned - 1 - iota
	// inTrailer is an RPC's response, which has status 200 whether it fails or not.
	inTrailer
)

func (s *statusWatch) note(code int) {
	switch {
	case s.status() != adapter.NoStatus:
		return
	case s.request.Context().Err() != nil:
		code = adapter.Abandoned
	case code == http.StatusOK && endsInTrailer(s.header.Get("Content-Type")):
		code = inTrailer
	}
	s.code.CompareAndSwap(adapter.NoStatus, int64(code))
}

// endsInTrailer is true of gRPC, gRPC-Web and Connect's streams.
func endsInTrailer(contentType string) bool {
	return strings.HasPrefix(contentType, "application/grpc") || strings.HasPrefix(contentType, "application/connect+")
}

// status is adapter.NoStatus if s is nil.
func (s *statusWatch) status() int {
	if s == nil {
		return adapter.NoStatus
	}
	return int(s.code.Load())
}

func (s *statusWatch) hooks() httpsnoop.Hooks {
	return httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(code int) {
				if adapter.IsFinal(code) {
					s.note(code)
				}
				next(code)
			}
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(p []byte) (int, error) { s.note(http.StatusOK); return next(p) }
		},
		WriteString: func(next httpsnoop.WriteStringFunc) httpsnoop.WriteStringFunc {
			return func(text string) (int, error) { s.note(http.StatusOK); return next(text) }
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { s.note(http.StatusOK); return next(src) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { s.note(http.StatusOK); next() }
		},
		FlushError: func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error { s.note(http.StatusOK); return next() }
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				conn, buffers, err := next()
				switch {
				case err != nil:
				case s.request.Header.Get("Upgrade") != "":
					s.note(http.StatusSwitchingProtocols)
				default:
					s.note(hijacked)
				}
				return conn, buffers, err
			}
		},
	}
}

// watcher returns the name of a limit of the request's that has count_status or
// reset_status, or "" if there is none.
func (v *visit) watcher() string {
	p := v.node.Policy()
	if !p.WatchesStatus {
		return ""
	}
	var room [adapter.UsualLimits]string
	for _, name := range adapter.LimitNames(room[:0], p, &v.request) {
		if l, listed := p.LimitNamed(name); listed && l.WatchesStatus() {
			return name
		}
	}
	return ""
}

// serveWatched serves a request that meets the named limit, which goes by its status.
func (l *limiter) serveWatched(w http.ResponseWriter, next http.Handler, s *statusWatch, limit string) {
	unseen := func(cause, remedy string) {
		l.node.ReportMistake("status_unseen", limit, cause+", so the request counts whatever count_status and reset_status say; "+remedy)
	}
	if l.unseenResponse {
		unseen("a gateway does not say how a request ended", "use serve -upstream, the HTTP API or the middleware for this limit")
		next.ServeHTTP(w, s.request)
		return
	}
	// The wrapper has all the optional methods of w.
	next.ServeHTTP(httpsnoop.Wrap(w, s.hooks()), s.request)
	ctx := s.request.Context()
	if ctx.Err() != nil || adapter.BillIn(ctx).Status() != adapter.NoStatus {
		return
	}
	switch s.status() {
	case adapter.NoStatus:
		// The server would send 200, but a router may yet write an error, or have written past the wrapper.
		unseen("a handler wrote no status that the limiter saw", "have it call WriteHeader, or give the status with httplimit.SetStatus")
	case inTrailer:
		unseen("an RPC has status 200 even if it fails", "give its status with httplimit.SetStatus")
	case hijacked:
		unseen("a handler took over its connection", "have it call WriteHeader first")
	}
}
