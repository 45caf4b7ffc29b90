package plancache

import (
	"context"
	"fmt"

	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// lane is a bounded queue of lookups, which its workers drain at a capped rate.
type lane struct {
	queue chan policy.TokenDigest
	pace  *rate.Limiter
}

func newLane(perSecond int) lane {
	return lane{
		queue: make(chan policy.TokenDigest, perSecond),
		pace:  rate.NewLimiter(rate.Limit(perSecond), perSecond),
	}
}

// offer queues a lookup if there is room.
func (l *lane) offer(token policy.TokenDigest) bool {
	select {
	case l.queue <- token:
		return true
	default:
		return false
	}
}

func (c *Cache) work(ctx context.Context, l *lane) {
	defer func() {
		if c.workers.Add(-1) == 0 {
			close(c.drained)
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case token := <-l.queue:
			if l.pace.Wait(ctx) != nil {
				return
			}
			c.resolve(ctx, token)
		}
	}
}

// resolve asks the source about one token and records the outcome. A source
// that ignores its context keeps the worker, which is what holds the cap on
// lookups in flight; the outage is declared on time all the same.
func (c *Cache) resolve(ctx context.Context, token policy.TokenDigest) {
	c.lookups.Add(1)
	lookupCtx, cancel := context.WithTimeout(ctx, c.opts.Timeout)
	defer cancel()
	reported := make(chan struct{})
	stopWatch := context.AfterFunc(lookupCtx, func() {
		defer close(reported)
		c.fail(ctx, fmt.Errorf("no answer within %v", c.opts.Timeout))
	})

	contract, found, err := c.ask(lookupCtx, token)
	switch inTime := stopWatch(); {
	case !inTime:
		<-reported
	case err != nil:
		c.fail(ctx, err)
	default:
		c.health.succeed()
	}

	switch s, now := c.shard(token), c.now(); {
	case err != nil:
		s.failed(token, now+retryDelay)
	case !found:
		s.absent(token, now+c.opts.NegativeTTL)
	default:
		evicted := s.found(token, newEntry(contract, now, c.opts.TTL))
		if evicted {
			c.evicted.Add(1)
		}
	}
}

func (c *Cache) ask(ctx context.Context, token policy.TokenDigest) (contract policy.Contract, found bool, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	if source, ok := c.source.(policy.ContractSource); ok {
		return source.LookupContract(ctx, token)
	}
	contract.Account, found, err = c.source.Lookup(ctx, token)
	return contract, found, err
}

// fail counts a failure, unless Close caused it.
func (c *Cache) fail(ctx context.Context, err error) {
	if ctx.Err() == nil {
		c.failures.Add(1)
		c.health.fail(err)
	}
}
