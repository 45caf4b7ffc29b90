package webhook

import (
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/prometheus/client_golang/prometheus"
)

// receiver gives the status of each attempt, where 0 is a failed connection.
type receiver func(*http.Request) int

func (answer receiver) RoundTrip(r *http.Request) (*http.Response, error) {
	status := answer(r)
	if status == 0 {
		return nil, errors.New("connection refused")
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Location": {"/elsewhere"}}, Body: http.NoBody}, nil
}

// outcomes runs a hook on a fake clock, and returns the counts that are above 0.
func outcomes(t *testing.T, answer receiver, use func(*Hook)) map[string]int {
	counts := map[string]int{}
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		registry := prometheus.NewRegistry()
		use(start("http://receiver.test/s3cret", answer, slog.New(slog.NewTextHandler(&log, nil)), registry))
		families, err := registry.Gather()
		if err != nil || strings.Contains(log.String(), "s3cret") {
			t.Fatalf("%v; logged %.500s", err, &log)
		}
		for _, m := range families[0].GetMetric() {
			if count := int(m.GetCounter().GetValue()); count > 0 {
				counts[m.GetLabel()[0].GetValue()] = count
			}
		}
	})
	return counts
}

func TestOnlyAPassingFailureIsRetried(t *testing.T) {
	for _, c := range []struct {
		statuses []int
		want     map[string]int
	}{
		{[]int{204}, map[string]int{delivered: 1}},
		{[]int{0, 503, 429, 200}, map[string]int{delivered: 1, retried: 3}},
		{[]int{500, 400}, map[string]int{failed: 1, retried: 1}},
		{[]int{302}, map[string]int{failed: 1}},
	} {
		attempts := 0
		got := outcomes(t, func(r *http.Request) int {
			body, _ := io.ReadAll(r.Body)
			if !strings.Contains(string(body), `"id":"n1"`) || r.Header.Get("Idempotency-Key") != "n1" {
				t.Errorf("got %q with %v", body, r.Header)
			}
			attempts++
			return c.statuses[attempts-1]
		}, func(h *Hook) {
			h.Send(node.Notice{ID: "n1"})
			h.Close(time.Hour)
		})
		if !maps.Equal(got, c.want) {
			t.Errorf("%v: counted %v, want %v", c.statuses, got, c.want)
		}
	}
}

func TestAFullQueueDropsAndTheRestArriveAfterAnOutage(t *testing.T) {
	var status atomic.Int64
	got := outcomes(t, func(*http.Request) int { return int(status.Load()) }, func(h *Hook) {
		began := time.Now()
		for range senders + queueSize + 7 {
			h.Send(node.Notice{})
		}
		if took := time.Since(began); took > (senders+1)*sendPatience {
			t.Errorf("queueing took %v", took)
		}
		time.Sleep(30 * time.Minute)
		status.Store(200)
		h.Close(time.Hour)
	})
	if got[dropped] != 7 || got[delivered] != senders+queueSize || got[failed] != 0 {
		t.Errorf("counted %v", got)
	}
}

// Another member takes over a notice only if this one dies before Send returns.
func TestSendWaitsForAReceiverThatIsWell(t *testing.T) {
	var received atomic.Int64
	outcomes(t, func(*http.Request) int {
		time.Sleep(sendPatience / 2)
		received.Add(1)
		return 200
	}, func(h *Hook) {
		defer h.Close(0)
		for sent := range int64(10) {
			h.Send(node.Notice{})
			if got := received.Load(); got != sent+1 {
				t.Errorf("%d of %d have arrived", got, sent+1)
			}
		}
	})
}

func TestCloseGivesUpInTime(t *testing.T) {
	got := outcomes(t, func(*http.Request) int { return 0 }, func(h *Hook) {
		for range 10 {
			h.Send(node.Notice{})
		}
		began := time.Now()
		h.Close(5 * time.Second)
		if took := time.Since(began); took != 5*time.Second {
			t.Errorf("it took %v", took)
		}
	})
	if got[failed] != 10 {
		t.Errorf("counted %v", got)
	}
}
