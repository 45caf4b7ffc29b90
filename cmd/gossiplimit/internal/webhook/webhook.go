// Package webhook posts notices to one URL, as the Standard Webhooks specification
// describes. It makes single attempts: the node keeps a notice, and tries again.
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
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/node"
)

const (
	attemptTimeout = 15 * time.Second
	// gonePause follows a 410, by which a receiver asks for no more posts. A node cannot
	// turn off its own flag, so it only makes them rare.
	gonePause = time.Hour
	eventType = "usage.mark_reached"
)

// The outcomes that label the metric.
const (
	delivered = "delivered"
	retried   = "retried"
)

// payload has the specification's three fields. Receivers also find the notice's own beside them.
type payload struct {
	node.Notice
	Type      string      `json:"type"`
	Timestamp time.Time   `json:"timestamp"`
	Data      node.Notice `json:"data"`
}

// Hook posts notices. It is safe for concurrent use.
type Hook struct {
	url      string
	secrets  Secrets
	client   *http.Client
	log      *slog.Logger
	warnings rate.Sometimes
	outcomes *prometheus.CounterVec
}

// New returns a Hook for an http or https URL, which it never logs: it may hold a secret.
func New(url string, secrets Secrets, log *slog.Logger, metrics prometheus.Registerer) *Hook {
	h := &Hook{
		url:     url,
		secrets: secrets,
		client: &http.Client{
			Transport: http.DefaultTransport.(*http.Transport).Clone(),
			Timeout:   attemptTimeout,
			// A redirect would turn the POST into a GET, whose 200 would pass for delivery.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		log:      log,
		warnings: rate.Sometimes{Interval: time.Minute},
		outcomes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gossiplimit_webhook_notices_total", Help: "Attempts to post a notice to -notify-url, by outcome.",
		}, []string{"outcome"}),
	}
	h.outcomes.WithLabelValues(delivered)
	h.outcomes.WithLabelValues(retried)
	metrics.MustRegister(h.outcomes)
	return h
}

// Close frees the idle connections.
func (h *Hook) Close() { h.client.CloseIdleConnections() }

// Send is a [node.Config.SendNotice].
func (h *Hook) Send(ctx context.Context, n node.Notice) (retryAfter time.Duration, err error) {
	if retryAfter, err = h.post(ctx, n); err != nil {
		h.outcomes.WithLabelValues(retried).Inc()
		h.warnings.Do(func() { h.log.Warn("-notify-url did not take a notice; trying again", "id", n.ID, "error", err) })
		return retryAfter, err
	}
	h.outcomes.WithLabelValues(delivered).Inc()
	return 0, nil
}

func (h *Hook) post(ctx context.Context, n node.Notice) (retryAfter time.Duration, err error) {
	if n.Secret {
		n.Digest = h.secrets.keyed(n.Digest)
	}
	body, _ := json.Marshal(payload{n, eventType, n.Time, n}) // it has only strings, numbers and times of this age
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return 0, errors.New("it is not a URL")
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", n.ID)
	req.Header.Set("Webhook-Id", n.ID)
	req.Header.Set("Webhook-Timestamp", timestamp)
	if len(h.secrets) > 0 {
		req.Header.Set("Webhook-Signature", h.secrets.sign(n.ID, timestamp, body))
	}
	res, err := h.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return 0, withURL.Err
	}
	if err != nil {
		return 0, err
	}
	res.Body.Close()
	if res.StatusCode/100 == 2 {
		return 0, nil
	}
	return pauseAsked(res), fmt.Errorf("it answered %d", res.StatusCode)
}

// pauseAsked returns how long a receiver wants to be left alone, or 0.
func pauseAsked(res *http.Response) time.Duration {
	text := res.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(text); err == nil {
		return max(0, time.Until(at))
	}
	if res.StatusCode == http.StatusGone {
		return gonePause
	}
	return 0
}
