// Package webhook posts notices to one URL, and tries again when that fails. It keeps
// them only in memory, in a queue of a fixed size.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/prometheus/client_golang/prometheus"
)

const (
	queueSize      = 4096
	senders        = 4
	attemptTimeout = 10 * time.Second
	sendPatience   = 2 * time.Second
	firstPause     = 500 * time.Millisecond
	longestPause   = time.Minute
	giveUpAfter    = time.Hour
)

// The outcomes that label the metric.
const (
	delivered = "delivered"
	retried   = "retried"
	failed    = "failed"
	dropped   = "dropped"
)

// message is a notice in the queue.
type message struct {
	node.Notice
	// ended is closed once it is delivered or given up.
	ended chan struct{}
}

// Hook sends notices in the background.
type Hook struct {
	url      string
	client   *http.Client
	log      *slog.Logger
	outcomes *prometheus.CounterVec

	queue   chan message
	abort   context.CancelFunc
	senders sync.WaitGroup
}

// Start returns a Hook for an http or https URL, which it never logs: it may hold a secret.
func Start(url string, log *slog.Logger, metrics prometheus.Registerer) *Hook {
	return start(url, http.DefaultTransport.(*http.Transport).Clone(), log, metrics)
}

func start(url string, transport http.RoundTripper, log *slog.Logger, metrics prometheus.Registerer) *Hook {
	ctx, abort := context.WithCancel(context.Background())
	h := &Hook{
		url: url, log: log, queue: make(chan message, queueSize), abort: abort,
		// A redirect would turn the POST into a GET, whose 200 would pass for delivery.
		client: &http.Client{Transport: transport, Timeout: attemptTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		outcomes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gossiplimit_webhook_notices_total", Help: "Notices for -notify-url, by outcome.",
		}, []string{"outcome"}),
	}
	for _, outcome := range []string{delivered, retried, failed, dropped} {
		h.outcomes.WithLabelValues(outcome)
	}
	metrics.MustRegister(h.outcomes)
	for range senders {
		h.senders.Go(func() {
			for m := range h.queue {
				h.deliver(ctx, m.Notice)
				close(m.ended)
			}
		})
	}
	return h
}

// Send queues a notice, or drops it if the queue is full. It may not follow Close.
//
// Unless notices are waiting already, it waits a little for the delivery. While the
// receiver is well, a process that is killed has then lost nothing that Send returned for.
func (h *Hook) Send(n node.Notice) {
	backlog := len(h.queue) > 0
	m := message{n, make(chan struct{})}
	select {
	case h.queue <- m:
	default:
		h.outcomes.WithLabelValues(dropped).Inc()
		h.log.Error("dropping a notice, since the queue for -notify-url is full", "id", m.ID)
		return
	}
	if backlog {
		return
	}
	select {
	case <-m.ended:
	case <-time.After(sendPatience):
	}
}

// Close goes on sending for up to patience, and then gives up what is left.
func (h *Hook) Close(patience time.Duration) {
	close(h.queue)
	defer time.AfterFunc(patience, h.abort).Stop()
	h.senders.Wait()
	h.abort()
	h.client.CloseIdleConnections()
}

func (h *Hook) deliver(ctx context.Context, m node.Notice) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval, pauses.Multiplier = firstPause, longestPause, 2
	var warn sync.Once
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, h.post(ctx, m) },
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(giveUpAfter),
		backoff.WithNotify(func(err error, _ time.Duration) {
			h.outcomes.WithLabelValues(retried).Inc()
			warn.Do(func() { h.log.Warn("-notify-url did not take a notice; trying again", "id", m.ID, "error", err) })
		}))
	if err != nil {
		h.outcomes.WithLabelValues(failed).Inc()
		h.log.Error("giving up on a notice for -notify-url", "id", m.ID, "error", err)
		return
	}
	h.outcomes.WithLabelValues(delivered).Inc()
}

func (h *Hook) post(ctx context.Context, m node.Notice) error {
	body, _ := json.Marshal(m) // it has only strings, numbers and times of this age
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return backoff.Permanent(errors.New("it is not a URL"))
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", m.ID)
	res, err := h.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	if err != nil {
		return err
	}
	res.Body.Close()
	err = fmt.Errorf("it answered %d", res.StatusCode)
	switch code := res.StatusCode; {
	case code/100 == 2:
		return nil
	case code >= 500, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		return err
	}
	return backoff.Permanent(err)
}
