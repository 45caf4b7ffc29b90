package plancache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// laneWorkers caps the lookups that one lane runs at once. A source that ignores its
	// context keeps the worker, so the cap holds even then.
	laneWorkers   = 4
	lookupTimeout = 2 * time.Second
	// closeGrace is how long Close waits for a source that ignores its context.
	closeGrace = time.Second
	// warningGap keeps a source that fails on and off from flooding the log.
	warningGap = time.Minute
)

var errStalled = fmt.Errorf("no answer within %v", lookupTimeout)

// source guards the application's plan source: it paces and times its lookups,
// and logs each of its outages once.
type source struct {
	plans policy.Source
	log   *slog.Logger

	life    context.Context
	close   func()
	workers sync.WaitGroup

	lookups, failures atomic.Uint64
	failing           atomic.Bool // whether the latest lookup failed
	// stalled says that it timed out. Only then are lookups not worth waiting for: an error
	// may be one customer's alone, and ends its own wait.
	stalled atomic.Bool

	mu       sync.Mutex
	warned   bool // about the present outage
	warnedAt time.Time
}

func newSource(plans policy.Source, log *slog.Logger) *source {
	life, stop := context.WithCancel(context.Background())
	s := &source{plans: plans, log: log, life: life}
	s.close = sync.OnceFunc(func() {
		stop()
		ended := make(chan struct{})
		go func() {
			s.workers.Wait()
			close(ended)
		}()
		select {
		case <-ended:
		case <-time.After(closeGrace):
			log.Warn("plan source ignores its context; abandoning its lookups")
		}
	})
	return s
}

// lane is a bounded queue of lookups.
type lane chan policy.TokenDigest

// newLane starts the workers that pass a lane's tokens to resolve, at a capped rate.
func (s *source) newLane(perSecond int, resolve func(policy.TokenDigest)) lane {
	l := make(lane, perSecond)
	pace := rate.NewLimiter(rate.Limit(perSecond), perSecond)
	for range laneWorkers {
		s.workers.Go(func() {
			for s.life.Err() == nil {
				select {
				case <-s.life.Done():
				case token := <-l:
					if pace.Wait(s.life) == nil {
						resolve(token)
					}
				}
			}
		})
	}
	return l
}

// offer queues a lookup if there is room.
func (l lane) offer(token policy.TokenDigest) bool {
	select {
	case l <- token:
		return true
	default:
		return false
	}
}

// ask makes one lookup. An outage is declared on time even if the source never returns.
func (s *source) ask(token policy.TokenDigest) (contract policy.Contract, found bool, err error) {
	s.lookups.Add(1)
	ctx, cancel := context.WithTimeout(s.life, lookupTimeout)
	defer cancel()
	inTime := context.AfterFunc(ctx, func() { s.note(errStalled) })
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		if inTime() {
			s.note(err)
		}
	}()
	return compiled.LookupContract(ctx, s.plans, token)
}

// note takes the outcome of a lookup, which may begin or end an outage.
func (s *source) note(err error) {
	if s.life.Err() != nil {
		return // Close cut it short
	}
	if errors.Is(err, policy.ErrBadAccount) {
		err = nil // the source has answered
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failing.Store(err != nil)
	s.stalled.Store(errors.Is(err, errStalled) || errors.Is(err, context.DeadlineExceeded))
	if err != nil {
		s.failures.Add(1)
	}
	switch {
	case err == nil && s.warned:
		s.warned = false
		s.log.Info("plan source answers again")
	case err != nil && !s.warned && time.Since(s.warnedAt) >= warningGap:
		s.warned, s.warnedAt = true, time.Now()
		s.log.Warn("plan source is failing; known clients keep their last plan and new ones get the default", "error", err)
	}
}
