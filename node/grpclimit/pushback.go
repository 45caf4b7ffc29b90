package grpclimit

import (
	"context"
	"math"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/gossiplimit/gossiplimit/node"
)

const (
	// pushbackKey is the trailer that a client's retry policy obeys. It does not read RetryInfo.
	pushbackKey = "grpc-retry-pushback-ms"
	doNotRetry  = "-1"
	// longestPushback fits the 32 bits into which some clients parse the trailer.
	longestPushback = math.MaxInt32 * time.Millisecond
)

// reject returns the error of a refused call, and tells its client when to retry.
func (l *limiter) reject(ctx context.Context, res *node.Result) error {
	watch := trailerWatch{ServerTransportStream: grpc.ServerTransportStreamFromContext(ctx)}
	if watch.ServerTransportStream != nil {
		ctx = grpc.NewContextWithServerTransportStream(ctx, &watch)
	}
	err := l.refuse(ctx, res)
	if err == nil {
		// No error would tell the client that a call which never ran has succeeded.
		err = Refuse(ctx, res)
	}
	if value := pushback(ctx, res); value != "" && !watch.pushedBack {
		_ = grpc.SetTrailer(ctx, metadata.Pairs(pushbackKey, value)) // it fails only if there is no client to tell
	}
	return err
}

// pushback returns the trailer's value, or "" to leave the client to its own backoff.
func pushback(ctx context.Context, res *node.Result) string {
	if res.RetryAfter == 0 {
		if hopeless(res) {
			return doNotRetry
		}
		return ""
	}
	// A client sleeps even past its deadline, and would then report that and not the refusal.
	deadline, ok := ctx.Deadline()
	if res.RetryAfter > longestPushback || ok && res.RetryAfter >= time.Until(deadline) {
		return doNotRetry
	}
	return strconv.FormatInt((res.RetryAfter + time.Millisecond - 1).Milliseconds(), 10)
}

// hopeless reports whether a limit refuses the call however long it waits. A slot
// may be freed, and a partition heal, at any moment.
func hopeless(res *node.Result) bool {
	for _, d := range res.Limits {
		if d.Reason == node.ReasonTooCostly || d.Reason == node.ReasonLimited && d.Limit == 0 {
			return true
		}
	}
	return false
}

// trailerWatch notices a refusal that sets the trailer itself, since a client that
// gets two values does not retry.
type trailerWatch struct {
	grpc.ServerTransportStream
	pushedBack bool
}

func (w *trailerWatch) SetTrailer(md metadata.MD) error {
	w.pushedBack = w.pushedBack || len(md[pushbackKey]) > 0
	return w.ServerTransportStream.SetTrailer(md)
}
