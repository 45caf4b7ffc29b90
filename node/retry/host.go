package retry

import (
	"net/http"
	"strings"
	"sync"
	"time"
)

// maxHosts caps the hosts remembered; the least recently called is forgotten.
const maxHosts = 4096

// host is the retry budget and the quota of one upstream.
type host struct {
	mu     sync.Mutex
	budget float64   // retries in hand
	until  time.Time // when quota returns
	heard  time.Time // when the server last said that there is none
}

func hostOf(req *http.Request) string {
	name := strings.ToLower(req.URL.Host)
	if req.URL.Scheme == "https" {
		return strings.TrimSuffix(name, ":443")
	}
	return strings.TrimSuffix(name, ":80")
}

func (t *Transport) host(req *http.Request) *host {
	name := hostOf(req)
	if h, ok := t.hosts.Get(name); ok {
		return h
	}
	fresh := &host{budget: float64(t.cfg.BudgetBurst)}
	if h, ok, _ := t.hosts.PeekOrAdd(name, fresh); ok {
		return h
	}
	return fresh
}

func (h *host) earn(retries float64, burst int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.budget = min(h.budget+retries, float64(burst))
}

func (h *host) spend() bool {
	const rounding = 1e-9 // ten times 0.1 falls just short of 1
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.budget < 1-rounding {
		return false
	}
	h.budget--
	return true
}

// pause never shortens a pause, because answers arrive out of order.
func (h *host) pause(d time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.heard = time.Now()
	if until := h.heard.Add(d); until.After(h.until) {
		h.until = until
	}
}

// paused returns how long calls must still wait. A pause is believed for only
// maxWait, or one wrong header, or a quota since raised, would shut a host off
// for good.
func (h *host) paused(maxWait time.Duration) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	left := time.Until(h.until)
	if left > maxWait && time.Since(h.heard) >= maxWait {
		h.until = time.Time{}
		return 0
	}
	return left
}
