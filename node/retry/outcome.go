package retry

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	parkBytes = 64 << 10
	parkTime  = time.Second
)

// outcome is the result of one attempt: a response or an error.
type outcome struct {
	resp      *http.Response
	asked     time.Duration // the wait that resp asks for
	err       error
	connected bool // err came after a connection was made
}

type failure int

const (
	final     failure = iota // success, or a failure that a retry would only repeat
	unapplied                // the server did not act on the request
	uncertain                // the server may have acted on it
)

func (o outcome) retryable(req *http.Request) bool {
	if hasBody(req) && req.GetBody == nil {
		return false
	}
	f := o.failure()
	return f == unapplied || f == uncertain && idempotent(req)
}

func (o outcome) failure() failure {
	if o.err != nil {
		return o.connectionFailure()
	}
	switch status := o.resp.StatusCode; {
	case status == http.StatusTooManyRequests:
		return unapplied
	case status == http.StatusNotImplemented || status == http.StatusHTTPVersionNotSupported:
		return final
	case status/100 == 5:
		// Even a 503 may come from a gateway that lost its upstream mid-request.
		return uncertain
	}
	return final
}

func (o outcome) connectionFailure() failure {
	if dns, ok := errors.AsType[*net.DNSError](o.err); ok && dns.IsNotFound {
		return final
	}
	if op, ok := errors.AsType[*net.OpError](o.err); ok {
		switch {
		case op.Op == "remote error" || op.Op == "local error": // TLS alerts
			return final
		case !o.connected && (op.Op == "dial" || op.Op == "proxyconnect"):
			return unapplied
		}
		return uncertain
	}
	// net/http exports no type for HTTP/2's resets and GOAWAYs, so any error on
	// an open connection counts as a fault of that connection.
	timeout, ok := errors.AsType[net.Error](o.err)
	if o.connected || ok && timeout.Timeout() || errors.Is(o.err, io.EOF) || errors.Is(o.err, io.ErrUnexpectedEOF) {
		return uncertain
	}
	return final
}

func idempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete, "QUERY":
		return true
	}
	return req.Header.Get("Idempotency-Key") != ""
}

func hasBody(req *http.Request) bool {
	return req.Body != nil && req.Body != http.NoBody
}

// park moves a short body into memory. That frees its connection during the
// wait, and leaves the response whole for the caller should no retry follow. A
// long body stays open, and one that stalls is cut off.
func (o outcome) park() {
	if o.resp == nil || o.resp.Body == nil {
		return
	}
	body := o.resp.Body
	cutOff := time.AfterFunc(parkTime, func() { _ = body.Close() })
	head, err := io.ReadAll(io.LimitReader(body, parkBytes))
	cutOff.Stop()
	if err == nil && len(head) < parkBytes {
		_ = body.Close()
		o.resp.Body = io.NopCloser(bytes.NewReader(head))
		return
	}
	o.resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), body), body}
}

func (o outcome) discard() {
	if o.resp != nil && o.resp.Body != nil {
		_ = o.resp.Body.Close()
	}
}
