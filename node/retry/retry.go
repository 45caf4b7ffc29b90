// Package retry is an http.RoundTripper for the caller of a rate-limited API.
//
// It paces attempts by a limit, waits at least as long as a server asks, and
// retries throttling, server errors and connection faults within a budget. It
// never repeats a request that may have taken effect unless that is safe.
//
// Only the pacing is shared across a cluster. The budget, and what a server
// has said of its quota, belong to one Transport and one host.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// ErrQuotaExhausted is the cause of a call that was not sent, because its server
// has said that its route has no quota left for longer than the call can wait.
var ErrQuotaExhausted = errors.New("the server's quota is used up")

// Transport paces and retries requests. It is safe for concurrent use.
type Transport struct {
	cfg    Config
	budget *budget
	quotas *quotas
}

// NewTransport returns a Transport, or an error that names the field at fault.
func NewTransport(cfg Config) (*Transport, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	return &Transport{cfg: cfg, budget: newBudget(cfg.BudgetBurst), quotas: newQuotas()}, nil
}

// RoundTrip sends req. When it stops retrying, it returns the last attempt's
// response or error; if the request's context ends first, it returns the cause.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, r := req.Context(), route{hostOf(req), credentialOf(req), t.cfg.Route(req)}
	if err := t.admit(req, r); err != nil {
		if req.Body != nil {
			_ = req.Body.Close() // a RoundTripper must, even if it sends nothing
		}
		return nil, err
	}
	t.budget.add(r.host, t.cfg.BudgetRatio)
	steps := backoff.ExponentialBackOff{
		InitialInterval:     t.cfg.InitialBackoff,
		MaxInterval:         t.cfg.MaxBackoff,
		Multiplier:          2,
		RandomizationFactor: backoff.DefaultRandomizationFactor,
	}
	for attempt, next := 1, req; ; attempt++ {
		last := t.send(next, r)
		if attempt == t.cfg.MaxAttempts || ctx.Err() != nil || !last.retryable(req) {
			return last.resp, last.err
		}
		resume, ok := t.resumeTime(ctx, last.asked, steps.NextBackOff())
		if !ok || !t.budget.add(r.host, -1) {
			return last.resp, last.err
		}
		last.park()
		var err error
		if next, err = t.prepareRetry(req, r, resume); err != nil {
			t.budget.add(r.host, 1) // the retry was not made
			if ctx.Err() == nil {
				return last.resp, last.err
			}
			last.discard()
			return nil, context.Cause(ctx)
		}
		last.discard()
	}
}

// CloseIdleConnections passes http.Client's call of that name on to the base.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.cfg.Base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) send(req *http.Request, r route) outcome {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	resp, err := t.cfg.Base.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace))) //nolint:bodyclose // RoundTrip discards or returns it.
	if err != nil {
		return outcome{err: err, connected: connected.Load()}
	}
	drawnOn, wait := readFields(resp.Header)
	t.quotas.note(r, drawnOn)
	return outcome{resp: resp, asked: wait}
}

func (t *Transport) prepareRetry(req *http.Request, r route, resume time.Time) (*http.Request, error) {
	if err := sleepUntil(req.Context(), resume); err != nil {
		return nil, err
	}
	if err := t.admit(req, r); err != nil {
		return nil, err
	}
	if !hasBody(req) {
		return req, nil
	}
	body, err := req.GetBody()
	if err != nil {
		return nil, err
	}
	next := *req
	next.Body = body
	return &next, nil
}

// admit waits until the route has quota, and then for the pacer. In the other
// order, calls would leave a pause together with their turns already taken.
func (t *Transport) admit(req *http.Request, r route) error {
	ctx := req.Context()
	// Answers still in flight can lengthen a pause, but not past MaxWait in all.
	for began := time.Now(); ; {
		left := t.quotas.paused(r, t.cfg.MaxWait)
		if left <= 0 {
			break
		}
		resume, ok := t.resumeTime(ctx, left, 0)
		if !ok || time.Since(began) > t.cfg.MaxWait-left {
			return fmt.Errorf("retry: %w for another %v", ErrQuotaExhausted, left.Round(time.Millisecond))
		}
		if err := sleepUntil(ctx, resume); err != nil {
			return err
		}
	}
	if t.cfg.Pacer == nil {
		return nil
	}
	if err := t.cfg.Pacer.Wait(ctx, t.cfg.Limit, t.cfg.Key(req)); err != nil {
		return fmt.Errorf("retry: pacing by limit %q: %w", t.cfg.Limit, err)
	}
	return nil
}

// resumeTime is when to go on after the longer of a server's wait and a step
// of backoff. It reports false if that is too late to be of use.
func (t *Transport) resumeTime(ctx context.Context, asked, step time.Duration) (time.Time, bool) {
	if asked > t.cfg.MaxWait {
		return time.Time{}, false
	}
	now, spread := time.Now(), min(asked/2, t.cfg.MaxBackoff)
	if deadline, ok := ctx.Deadline(); ok {
		room := deadline.Sub(now)
		if max(asked, step) >= room {
			return time.Time{}, false
		}
		// Jitter leaves half of the remaining time for the attempt itself.
		spread = min(spread, (room-asked)/2)
	}
	jitter := rand.N(spread + 1)
	return now.Add(max(asked+jitter, step)), true
}

func sleepUntil(ctx context.Context, when time.Time) error {
	select {
	case <-time.After(time.Until(when)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
