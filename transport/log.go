package transport

import (
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const warnEvery = 30 * time.Second

// logger limits warnings, which the network can cause at any rate, to one of
// each kind every warnEvery. It also takes memberlist's log.
type logger struct {
	out   *slog.Logger
	count *counters
	// muted hides the errors that shutting down causes, and memberlist's timers that fire after it.
	muted atomic.Bool
	// kinds has a *rate.Sometimes for each kind of warning. They are constants, which caps it.
	kinds sync.Map
}

func (l *logger) debug(msg string, args ...any) {
	if !l.muted.Load() {
		l.out.Debug(msg, args...)
	}
}

func (l *logger) warn(msg string, args ...any) { l.warnAs(msg, msg, args...) }

func (l *logger) warnAs(kind, msg string, args ...any) {
	if l.muted.Load() {
		return
	}
	pace, known := l.kinds.Load(kind)
	if !known {
		pace, _ = l.kinds.LoadOrStore(kind, &rate.Sometimes{Interval: warnEvery})
	}
	pace.(*rate.Sometimes).Do(func() { l.out.Warn(msg, args...) })
}

func (l *logger) reject(cause error, from netip.AddrPort) {
	l.count.rejected.Add(1)
	l.warnAs(cause.Error(), "refused gossip from a peer", "peer", from, "reason", cause)
}

// Write takes one line of memberlist's log. Most of what it calls errors are
// the ordinary signs of a peer that stopped, which the roster reports once.
func (l *logger) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	if cause := mismatch(line); cause != nil && strings.Contains(line, "failed to receive") {
		_, addr, _ := strings.Cut(line, "from=")
		from, _ := netip.ParseAddrPort(addr)
		l.reject(cause, from)
		return len(p), nil
	}
	for _, known := range [...]struct{ text, msg string }{
		{"UDP probes failed", "a peer answers over TCP but not UDP: it is overloaded, or its gossip port is closed to UDP"},
		{"Conflicting address", "two members have the same ID"},
		{"handler queue full", "membership messages arrive faster than they are handled"},
		{"is incompatible", "a peer speaks an incompatible version of the gossip protocol"},
	} {
		if strings.Contains(line, known.text) {
			l.warn(known.msg, "detail", line)
			return len(p), nil
		}
	}
	l.debug("memberlist", "detail", line)
	return len(p), nil
}

// mismatch finds a difference of configuration in one of memberlist's errors, which come only as text.
func mismatch(text string) error {
	_, refused := findRefusal(text)
	switch {
	case refused:
		return errUnrelated
	case strings.Contains(text, errCluster.Error()):
		return errCluster
	case strings.Contains(text, "no installed keys could decrypt"):
		return errKey
	case strings.Contains(text, "encryption is not configured"), strings.Contains(text, "remote state is not encrypted"):
		return errNoKey
	}
	return nil
}
