package grpclimit

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gossiplimit/gossiplimit/node"
)

const (
	// pushbackKey is the trailer that a client's retry policy obeys. It does not read RetryInfo.
	pushbackKey = "grpc-retry-pushback-ms"
	doNotRetry  = "-1"
	// longestPushback fits the 32 bits into which some clients parse the trailer.
	longestPushback = math.MaxInt32 * time.Millisecond
)

// Refuse returns the default error for a refused call. Its details are a RetryInfo,
// if a wait is known to help, and with RESOURCE_EXHAUSTED a QuotaFailure that names
// the limits.
func Refuse(_ context.Context, res *node.Result) error {
	code := codes.ResourceExhausted
	var details []protoadapt.MessageV1
	if res.RetryAfter > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(res.RetryAfter)})
	}
	if res.Reason.Unavailable() {
		code = codes.Unavailable
	} else {
		failure := new(errdetails.QuotaFailure)
		for _, d := range res.Limits {
			if !d.Allowed && !d.Hidden {
				failure.Violations = append(failure.Violations,
					&errdetails.QuotaFailure_Violation{QuotaId: d.Name, QuotaValue: d.Limit, Description: d.Reason.String()})
			}
		}
		details = append(details, failure)
	}
	message := fmt.Sprintf("refused by limit %q: %v", res.Name, res.Reason)
	if res.Hidden {
		message = fmt.Sprintf("refused by a limit: %v", res.Reason)
	}
	st := status.New(code, message)
	if detailed, err := st.WithDetails(details...); err == nil {
		st = detailed
	}
	return st.Err()
}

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
