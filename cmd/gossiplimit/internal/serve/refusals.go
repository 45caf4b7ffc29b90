package serve

import (
	"context"
	"hash/maphash"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/node"
)

const (
	// One client's refusals by one limit are logged once in repeatAfter.
	repeatAfter = time.Minute
	// These cap the requests that are logged, of named clients and of all others, each.
	loggedPerSecond, loggedBurst = 5, 20
)

// refusalLog logs some refusals. Neither a busy client nor a flood of strangers keeps a
// named client out of it.
type refusalLog struct {
	log              *slog.Logger
	now              func() time.Time
	named, strangers *rate.Limiter
	unlogged         atomic.Int64

	seed maphash.Seed
	// last has the latest line of each client and limit, of those that share a place.
	last [4096]atomic.Pointer[loggedRefusal]
}

type loggedRefusal struct {
	who refused
	at  time.Time
}

type refused struct {
	limit, client string
	addr          netip.Addr
}

func newRefusalLog(log *slog.Logger) *refusalLog {
	return &refusalLog{
		log: log, now: time.Now, seed: maphash.MakeSeed(),
		named: rate.NewLimiter(loggedPerSecond, loggedBurst), strangers: rate.NewLimiter(loggedPerSecond, loggedBurst),
	}
}

// observe is a node.Config.OnDecision.
func (l *refusalLog) observe(ctx context.Context, e node.Event) {
	if e.Allowed && !e.Shadowed || !l.log.Enabled(ctx, slog.LevelInfo) {
		return
	}
	due := l.takeTurn(&e)
	if !due {
		l.unlogged.Add(1)
		return
	}
	for _, r := range e.Refusals() {
		l.log.InfoContext(ctx, "refused", "client", e.Client, "limit", r.Limit, "counted_as", r.Subject, "reason", r.Reason,
			"shadow", r.Shadow, "terms", r.Terms.String(), "terms_from", r.From, "unlogged", l.unlogged.Swap(0))
	}
}

func (l *refusalLog) takeTurn(e *node.Event) (due bool) {
	who, pace := refused{limit: e.Name, client: e.Client}, l.named
	if e.Client == "" {
		who.addr, pace = e.Addr, l.strangers
	}
	if e.Shadowed {
		who.limit = "" // the name is that of a limit which admits it
	}
	place, now := &l.last[maphash.Comparable(l.seed, who)%uint64(len(l.last))], l.now()
	if last := place.Load(); last != nil && last.who == who && now.Sub(last.at) < repeatAfter {
		return false
	}
	due = pace.AllowN(now, 1)
	if due {
		place.Store(&loggedRefusal{who, now})
	}
	return due
}
