package httplimit

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/felixge/httpsnoop"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
)

// statusWatch notes the status of a response, for count_status and reset_status.
type statusWatch struct {
	request *http.Request
	// code is 0 until the response begins.
	code atomic.Int64
}

const (
	// abandoned is the code of a response that began after its request was given up.
	// What a handler says then is no verdict, and hanging up must not undo a charge.
	abandoned = -1
	// hijacked is the code of a response that the handler wrote to the connection itself.
	hijacked = -2
)

func (s *statusWatch) note(code int) {
	if s.request.Context().Err() != nil {
		code = abandoned
	}
	s.code.CompareAndSwap(0, int64(code))
}

// status is adapter.NoStatus if none is known, or if s is nil.
func (s *statusWatch) status() int {
	if s == nil || s.code.Load() <= 0 {
		return adapter.NoStatus
	}
	return int(s.code.Load())
}

// serve runs a handler on a writer that has all the optional methods of w.
func (s *statusWatch) serve(w http.ResponseWriter, next http.Handler) {
	next.ServeHTTP(httpsnoop.Wrap(w, s.hooks()), s.request)
	s.note(http.StatusOK)
}

func (s *statusWatch) hooks() httpsnoop.Hooks {
	return httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(code int) {
				if code >= http.StatusOK || code == http.StatusSwitchingProtocols {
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

// serveWatched serves a request that meets the named limit, which goes by its status.
func (l *limiter) serveWatched(w http.ResponseWriter, next http.Handler, s *statusWatch, limit string) {
	if l.unseenResponse {
		l.node.ReportMistake("status_unseen", limit, "a gateway does not say how a request ended, so every request counts "+
			"whatever count_status and reset_status say; use serve -upstream, the HTTP API or the middleware for this limit")
		next.ServeHTTP(w, s.request)
		return
	}
	s.serve(w, next)
	if s.code.Load() == hijacked {
		l.node.ReportMistake("status_unseen", limit, "a handler took over its connection, so its request counts "+
			"whatever count_status and reset_status say; have it call WriteHeader first")
	}
}
