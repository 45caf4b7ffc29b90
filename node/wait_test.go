package node

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// checkWaiter is a call on a goroutine of its own. Its fields may be read once done is closed.
type checkWaiter struct {
	done   chan struct{}
	cancel context.CancelFunc
	result *Result
	err    error
	took   time.Duration
}

// checkGo returns once the call has blocked or ended.
func checkGo(t testing.TB, patience time.Duration, call func(context.Context, Request) (*Result, error), req Request) *checkWaiter {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	w, start := &checkWaiter{done: make(chan struct{}), cancel: cancel}, time.Now()
	go func() {
		defer close(w.done)
		defer cancel()
		w.result, w.err = call(ctx, req)
		w.took = time.Since(start)
	}()
	synctest.Wait()
	return w
}

func (n checkNode) waiter(patience time.Duration, req Request) *checkWaiter {
	return checkGo(n.t, patience, n.WaitFor, req)
}

func (w *checkWaiter) want(t *testing.T, took time.Duration, err error) {
	t.Helper()
	if <-w.done; w.took != took || !errors.Is(w.err, err) {
		t.Errorf("got %v after %v, want %v after %v", w.err, w.took, err, took)
	}
}

func TestWaitServesInOrderAtTheRate(t *testing.T) {
	checkAlgorithms(t, func(t *testing.T, algorithm string) {
		n := checkStart(t, "limits: [{name: api, rate: 10/s, algorithm: %s}]", algorithm)
		var waiters []*checkWaiter
		for range 50 {
			waiters = append(waiters, n.waiter(time.Minute, Request{Key: "a"}))
		}
		n.waiter(time.Minute, Request{Key: "b"}).want(t, 0, nil)
		var times []time.Duration
		for _, w := range waiters {
			if <-w.done; w.err != nil {
				t.Fatal(w.err)
			}
			times = append(times, w.took)
		}
		if last := times[49]; !slices.IsSorted(times) || last < 4*time.Second || last > 5*time.Second {
			t.Errorf("served at %v", times)
		}
		if n.counted(ReasonAllowed) != 51 || n.counted(ReasonLimited) != 0 || len(n.queues.lines) != 0 {
			t.Errorf("%d allowed, %d refused, %d lines left", n.counted(ReasonAllowed), n.counted(ReasonLimited), len(n.queues.lines))
		}
	})
}

func TestWaitKeepsACostlyRequestsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := checkStart(t, "limits: [{name: api, rate: 10/10s, algorithm: token-bucket}]")
		n.check(Request{Cost: 10})
		costly, cheap := n.waiter(time.Minute, Request{Cost: 5}), n.waiter(time.Minute, Request{})
		costly.want(t, 5*time.Second, nil)
		cheap.want(t, 6*time.Second, nil)
	})
}

func TestWaitFailsAtOnceIfItMust(t *testing.T) {
	checkAlgorithms(t, func(t *testing.T, algorithm string) {
		n := checkStart(t, "limits: [{name: api, rate: 1/min, algorithm: %s, plans: {barred: 0/min}}]", algorithm)
		n.waiter(time.Hour, Request{Cost: 2}).want(t, 0, ErrNeverAdmitted)
		n.waiter(time.Hour, Request{Plan: "barred"}).want(t, 0, ErrNeverAdmitted)
		n.waiter(time.Hour, Request{}).want(t, 0, nil)
		n.waiter(50*time.Second, Request{}).want(t, 0, context.DeadlineExceeded)
		for range 3 {
			n.waiter(time.Hour, Request{})
		}
		n.waiter(150*time.Second, Request{}).want(t, 0, context.DeadlineExceeded)
		w := n.waiter(270*time.Second, Request{})
		if <-w.done; w.err != nil {
			t.Errorf("a deadline that can be met: %v", w.err)
		}
	})
}

func TestWaitEndsEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := checkStart(t, "limits: [{name: api, rate: 1/min, algorithm: sliding-log}]")
		n.check(Request{Key: "a"})
		var w [6]*checkWaiter
		for i := range w {
			w[i] = n.waiter(time.Hour, Request{Key: "a"})
		}
		for _, cancelled := range []*checkWaiter{w[2], w[0]} {
			cancelled.cancel()
			cancelled.want(t, 0, context.Canceled)
		}
		w[1].want(t, time.Minute, nil)
		n.wantUsed("api", "a", 1)

		synctest.Wait()
		n.use("limits: [{name: api, rate: 2/min, algorithm: sliding-log}]")
		w[3].want(t, time.Minute+DefaultSyncInterval, nil)

		n.stop()
		w[4].want(t, time.Minute+DefaultSyncInterval, ErrClosed)
		w[5].want(t, time.Minute+DefaultSyncInterval, ErrClosed)
	})
}

func TestWaitIsCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := checkStart(t, "limits: [{name: api, rate: 1/min}]")
		n.check(Request{})
		n.queues.waiters = maxWaiters - 1 // the race detector cannot run so many goroutines cheaply
		last := n.waiter(time.Hour, Request{})
		n.waiter(time.Hour, Request{Key: "b"}).want(t, 0, ErrTooManyWaiters)
		last.cancel()
		<-last.done
		n.waiter(time.Hour, Request{Key: "b"}).want(t, 0, nil)
	})
}

func TestWaitForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := checkStart(t, "limits: [{name: slots, by: global, concurrency: 2, reserved: [{plan: pro, slots: 1}]}]")
		holder := n.check(Request{})
		first, second := n.waiter(time.Hour, Request{}), n.waiter(time.Hour, Request{})
		n.waiter(time.Hour, Request{Plan: "pro"}).want(t, 0, nil)
		time.Sleep(1234 * time.Millisecond)
		holder.Finish()
		first.want(t, 1234*time.Millisecond, nil)
		time.Sleep(time.Second)
		first.result.Finish()
		second.want(t, 2234*time.Millisecond, nil)
		n.waiter(time.Second, Request{}).want(t, time.Second, context.DeadlineExceeded)
		if n.queues.watchers.Load() != 0 || len(n.queues.slots) != 0 {
			t.Error("a waiter was left behind")
		}
	})
}

func TestWaitPassesAShedClass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := checkStart(t, "priorities: [{plan: free, priority: low}]\nlimits: [{name: site, by: global, rate: 10/min}]")
		n.admits(10, Request{Plan: "free"})
		low := n.waiter(time.Hour, Request{Plan: "free"})
		n.waiter(time.Hour, Request{}).want(t, 0, nil)
		if <-low.done; low.err != nil || low.took < time.Minute {
			t.Errorf("the low class got %v after %v", low.err, low.took)
		}
	})
}

func TestLeakyBucketKeepsAnEvenPace(t *testing.T) {
	for size, places := range map[string]int{"queue: 5": 6, "max_delay: 300ms": 4, "queue: 2, max_delay: 1s": 3, "queue: 0": 1} {
		synctest.Test(t, func(t *testing.T) {
			n := checkStart(t, "limits: [{name: mail, rate: 10/s, algorithm: leaky-bucket, %s}]", size)
			var calls []*checkWaiter
			for range places + 1 {
				calls = append(calls, checkGo(t, time.Hour, n.Check, Request{}))
			}
			for i, w := range calls {
				// The last finds the queue full.
				if w.want(t, time.Duration(i%places)*100*time.Millisecond, nil); w.result.Allowed != (i < places) {
					t.Errorf("%s, request %d: %+v", size, i, w.result.Decision)
				}
			}
		})
	}
}

func TestLeakyBucketChargesOnlyForTurnsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := checkStart(t, "limits: [{name: mail, rate: 1/s, algorithm: leaky-bucket, queue: 5}, {name: slots, concurrency: 9}]")
		req := Request{Key: "a"}
		n.check(req).Finish()

		late := checkGo(t, 400*time.Millisecond, n.Check, req)
		late.want(t, 0, nil)
		if d := late.result.Decision; d.Allowed || d.Reason != ReasonLimited || d.RetryAfter != 600*time.Millisecond ||
			n.counted(ReasonLimited) != 1 || n.counted(ReasonAllowed) != 1 {
			t.Errorf("a turn past the deadline: %+v, counted as %d refusals", d, n.counted(ReasonLimited))
		}
		n.waiter(400*time.Millisecond, req).want(t, 0, context.DeadlineExceeded)

		cancelled := checkGo(t, time.Hour, n.Check, req)
		cancelled.cancel()
		cancelled.want(t, 0, context.Canceled)
		n.wantUsed("slots", "a", 0)
		checkGo(t, time.Hour, n.Check, req).want(t, time.Second, nil)
	})
}

func TestAWaitCountsItsMistakesOnce(t *testing.T) {
	t.Parallel()
	n := startRig(t, Config{Policy: rigParse(t, `limits: [{name: api, by: "attr:org", rate: 1/s}]`)})
	for range 2 { // the second is refused at first, and asks again
		if _, err := n.WaitFor(t.Context(), Request{Plan: "misspelt"}); err != nil {
			t.Fatal(err)
		}
	}
	if got := n.replica.Mistakes.Counts(); got["missing_value"] != 2 || got["unknown_plan"] != 2 {
		t.Errorf("two waits counted %v", got)
	}
}
