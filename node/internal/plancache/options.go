package plancache

import (
	"cmp"
	"log/slog"
	"time"
)

// Options tunes a Cache. A field that is zero or less means its default, but see Wait.
type Options struct {
	// TTL is the age at which a known token's next use starts a refresh.
	// The default is 1 minute.
	TTL time.Duration
	// NegativeTTL is how long "no such token" is believed. The default is 10 s.
	NegativeTTL time.Duration
	// Wait is how long a call waits for a token that is not cached. A negative
	// Wait is none. The default is 1 ms: an idle process fires a 1.5 ms timer
	// after 2.2 ms, and a check must not wait past 2 ms.
	Wait time.Duration
	// Timeout bounds one lookup. The default is 2 s.
	Timeout time.Duration
	// MaxKnown and MaxUnknown cap the two tables, at no fewer than 64 entries
	// each. The defaults are 500,000 and 100,000.
	MaxKnown, MaxUnknown int
	// InFlight caps the lookups that each of the three lanes runs at once.
	// The default is 4.
	InFlight int
	// PerSecond caps the lookups that each lane starts in a second, and is
	// also the lane's burst and the length of its queue. The default is 200.
	PerSecond int
	// Logger gets the start and end of each outage. The default is slog's.
	Logger *slog.Logger
}

func (o Options) withDefaults() Options {
	o.TTL = positiveOr(o.TTL, time.Minute)
	o.NegativeTTL = positiveOr(o.NegativeTTL, 10*time.Second)
	o.Wait = cmp.Or(o.Wait, time.Millisecond)
	o.Timeout = positiveOr(o.Timeout, 2*time.Second)
	o.MaxKnown = positiveOr(o.MaxKnown, 500_000)
	o.MaxUnknown = positiveOr(o.MaxUnknown, 100_000)
	o.InFlight = positiveOr(o.InFlight, 4)
	o.PerSecond = positiveOr(o.PerSecond, 200)
	if o.Logger == nil {
		o.Logger = slog.Default()
	}
	return o
}

func positiveOr[T int | time.Duration](v, fallback T) T {
	if v > 0 {
		return v
	}
	return fallback
}
