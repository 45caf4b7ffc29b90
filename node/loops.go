package node

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/host"
)

// loops owns a node's background work. None of it begins once ctx has ended.
type loops struct {
	clock  *clock
	ctx    context.Context // ends when the node has handed over
	cancel context.CancelFunc
	all    []host.Loop
}

// start runs some work as host.Clock's Loop does.
func (ls *loops) start(first time.Duration, work func() (again time.Duration)) host.Loop {
	l := ls.clock.source.Loop(first, func() time.Duration {
		if ls.ctx.Err() != nil {
			return host.Never
		}
		return work()
	})
	ls.all = append(ls.all, l)
	return l
}

// every does some work at an interval. The first wait is random, so that nodes started
// together do not all work at once.
func (ls *loops) every(interval time.Duration, work func(now int64)) {
	ls.start(interval/2+rand.N(interval/2+1), func() time.Duration {
		began := ls.clock.now()
		work(began)
		return interval - ls.clock.since(began)
	})
}

// whenWoken also does the work at once, for the wakes that came before.
func (ls *loops) whenWoken(w *waker, work func() (again time.Duration)) {
	w.loop.Store(new(ls.start(host.Never, work)))
	w.wake()
}

// stop returns once no work is running, and none will again.
func (ls *loops) stop() {
	for _, l := range ls.all {
		l.Stop()
	}
}

// waker wakes a loop that may not have begun. It never blocks.
type waker struct{ loop atomic.Pointer[host.Loop] }

func (w *waker) wake() {
	if l := w.loop.Load(); l != nil {
		(*l).Wake()
	}
}
