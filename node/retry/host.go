package retry

import (
	"net/http"
	"strings"
	"sync"
)

// maxHosts caps the hosts remembered; the least recently called is forgotten.
const maxHosts = 4096

// host is the retry budget of one upstream.
type host struct {
	mu     sync.Mutex
	budget float64 // retries in hand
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
