// Package mistakes keeps a limit that does not apply from being silent. A mistake is
// input that is served in spite of being wrong, such as a misspelt plan. Each is
// counted, and logged the first time. Memory and log lines are bounded, whatever comes.
package mistakes

import (
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
)

// The kinds that a replica reports. Adapters add their own.
const (
	UnknownPlan       = "unknown_plan"
	UnknownCostLimit  = "unknown_cost_limit"
	UnknownTermsLimit = "unknown_terms_limit"
	BadTerms          = "bad_terms"
	MissingValue      = "missing_value"
	NoRoom            = "no_room_for_ban"
	UnheardNotice     = "unheard_notice"
	Unfinished        = "unfinished_receipt"
	Uncounted         = "uncounted_finish"
	// other takes the kinds past maxKinds.
	other = "other"
)

const (
	// maxKinds is how many kinds a program may add to ownKinds.
	maxKinds = 32
	// Of each kind, maxValues different values are logged, each cut to maxValue bytes.
	maxValues = 20
	maxValue  = 200
)

// Log is safe for concurrent use.
type Log struct {
	logger *slog.Logger
	mu     sync.RWMutex
	kinds  map[string]*record
}

type record struct {
	count  atomic.Uint64
	logged map[string]bool
}

// New returns a log in which the project's own kinds are at 0, so that their first rise shows.
func New(logger *slog.Logger) *Log {
	l := &Log{logger: logger, kinds: make(map[string]*record)}
	for _, kind := range ownKinds {
		l.kinds[kind] = newRecord()
	}
	return l
}

func newRecord() *record { return &record{logged: make(map[string]bool)} }

// Report counts a mistake, and logs the advice unless it has for that kind and value.
func (l *Log) Report(kind, value, advice string) {
	value = value[:min(len(value), maxValue)]
	l.mu.RLock()
	r := l.kinds[kind]
	old := r != nil && !r.wants(value)
	l.mu.RUnlock()
	if old {
		r.count.Add(1)
	} else if l.add(kind, value) {
		l.logger.Warn(advice, "mistake", kind, "value", value)
	}
}

func (r *record) wants(value string) bool { return len(r.logged) < maxValues && !r.logged[value] }

// add counts a mistake, and reports whether to log it.
func (l *Log) add(kind, value string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	kind = strings.ToValidUTF8(kind[:min(len(kind), maxValue)], "?") // it becomes a metric's label
	if l.kinds[kind] == nil && len(l.kinds) >= len(ownKinds)+maxKinds {
		kind = other
	}
	r := l.kinds[kind]
	if r == nil {
		r = newRecord()
		l.kinds[strings.Clone(kind)] = r
	}
	r.count.Add(1)
	if !r.wants(value) {
		return false
	}
	r.logged[strings.Clone(value)] = true // it may be part of a request's buffer
	return true
}

// Counts returns how many mistakes there have been of each kind.
func (l *Log) Counts() map[string]uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	counts := make(map[string]uint64, len(l.kinds))
	for kind, r := range l.kinds {
		counts[kind] = r.count.Load()
	}
	return counts
}
