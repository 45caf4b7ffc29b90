package serve

import (
	"context"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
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
	// last has when each client and limit was last logged. Only a line adds to it, so
	// it has room for many times repeatAfter.
	last *lru.Cache[refused, time.Time]
}

type refused struct {
	limit, client string
	addr          netip.Addr
}

func newRefusalLog(log *slog.Logger) *refusalLog {
	last, _ := lru.New[refused, time.Time](4096) // it refuses only a size below 1
	return &refusalLog{
		log: log, now: time.Now, last: last,
		named: rate.NewLimiter(loggedPerSecond, loggedBurst), strangers: rate.NewLimiter(loggedPerSecond, loggedBurst),
	}
}

// observe is a node.Config.OnDecision.
func (l *refusalLog) observe(ctx context.Context, e node.Event) {
	if e.Allowed && !e.Shadowed || !l.log.Enabled(ctx, slog.LevelInfo) {
		return
	}
	if !l.takeTurn(&e) {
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
	now := l.now()
	if at, logged := l.last.Peek(who); logged && now.Sub(at) < repeatAfter {
		return false
	}
	due = pace.AllowN(now, 1)
	if due {
		l.last.Add(who, now)
	}
	return due
}
