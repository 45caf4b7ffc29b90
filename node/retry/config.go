package retry

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"time"
)

// Pacer admits calls under a limit. A *node.Node is one, and makes the limit
// hold across a cluster.
type Pacer interface {
	// Wait blocks until the named limit admits one call for key. An error
	// means that it cannot do so before ctx ends.
	Wait(ctx context.Context, limit, key string) error
}

// Config configures a [Transport]. A zero field means its default.
type Config struct {
	// Base sends each attempt. The default is http.DefaultTransport.
	Base http.RoundTripper

	// Pacer and Limit, set together, make every attempt wait for that limit.
	Pacer Pacer
	Limit string
	// Key gives a request's key under Limit. The default is its URL's host.
	Key func(*http.Request) string

	// Route names the requests to a host that draw on the same quotas of its
	// server, and so are paused together. The default is the method and the path,
	// with any number or UUID in it taken as the same.
	Route func(*http.Request) string

	// MaxAttempts counts the first attempt, so 1 never retries. The default is 4.
	MaxAttempts int
	// InitialBackoff is the mean wait before the first retry. It doubles up to
	// MaxBackoff, and each wait varies by half either way. The defaults are
	// 200 ms and 10 s.
	InitialBackoff, MaxBackoff time.Duration
	// MaxWait is the longest wait that a server can ask for, before jitter.
	// The default is 1 minute.
	MaxWait time.Duration

	// Retries to one host never exceed BudgetBurst plus BudgetRatio times the
	// calls to it. The defaults are 10 and 0.1.
	BudgetBurst int
	BudgetRatio float64
}

func (c Config) validate() error {
	switch {
	case (c.Pacer == nil) != (c.Limit == ""):
		return errors.New("retry: set both Pacer and Limit, or neither")
	case c.Key != nil && c.Pacer == nil:
		return errors.New("retry: Key needs a Pacer and a Limit")
	case c.MaxAttempts < 0 || c.BudgetBurst < 0:
		return errors.New("retry: MaxAttempts and BudgetBurst cannot be negative; MaxAttempts 1 never retries")
	case min(c.InitialBackoff, c.MaxBackoff, c.MaxWait) < 0:
		return errors.New("retry: InitialBackoff, MaxBackoff and MaxWait cannot be negative")
	case c.MaxBackoff != 0 && c.InitialBackoff > c.MaxBackoff:
		return errors.New("retry: InitialBackoff is above MaxBackoff; lower it or raise MaxBackoff")
	case c.BudgetRatio < 0 || math.IsNaN(c.BudgetRatio):
		return errors.New("retry: BudgetRatio must be 0 or more, such as 0.1 for one retry in ten calls")
	}
	return nil
}

func (c Config) withDefaults() Config {
	if c.Base == nil {
		c.Base = http.DefaultTransport
	}
	if c.Key == nil {
		c.Key = hostOf
	}
	if c.Route == nil {
		c.Route = routeOf
	}
	c.MaxAttempts = cmp.Or(c.MaxAttempts, 4)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, max(10*time.Second, c.InitialBackoff))
	c.InitialBackoff = cmp.Or(c.InitialBackoff, min(200*time.Millisecond, c.MaxBackoff))
	c.MaxWait = cmp.Or(c.MaxWait, time.Minute)
	c.BudgetBurst = cmp.Or(c.BudgetBurst, 10)
	c.BudgetRatio = cmp.Or(c.BudgetRatio, 0.1)
	return c
}
