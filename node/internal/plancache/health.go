package plancache

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// warningGap keeps a source that fails on and off from flooding the log.
const warningGap = time.Minute

// health tracks whether the source is failing, and logs each outage once.
type health struct {
	log     *slog.Logger
	failing atomic.Bool

	mu       sync.Mutex
	warned   bool // about the present outage
	warnedAt time.Time
}

func (h *health) fail(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failing.Store(true)
	if h.warned || time.Since(h.warnedAt) < warningGap {
		return
	}
	h.warned, h.warnedAt = true, time.Now()
	h.log.Warn("plan source is failing; known clients keep their last plan and new ones get the default", "error", err)
}

func (h *health) succeed() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failing.Store(false)
	if h.warned {
		h.warned = false
		h.log.Info("plan source answers again")
	}
}
