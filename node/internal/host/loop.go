package host

import (
	"sync"
	"time"
)

// briefWait is a wait to which a millisecond matters.
const briefWait = 5 * time.Millisecond

// Loop implements Clock, with a goroutine.
func (s System) Loop(first time.Duration, work func() time.Duration) Loop {
	l := &loop{wake: make(Signal, 1), rang: make(Signal, 1), stop: make(chan struct{})}
	l.running.Go(func() {
		timer := time.NewTimer(first)
		defer timer.Stop()
		var punctual *alarm
		for set, again := time.Now(), first; l.wait(timer, set, again); {
			if again, set = work(), time.Now(); again == Never {
				timer.Stop()
				continue
			}
			timer.Reset(again)
			if punctual == nil && s.Punctual && again < briefWait {
				punctual = newAlarm()
				defer punctual.close()
				l.running.Go(func() { punctual.listen(l.rang.Raise) })
			}
			// A long wait needs the alarm too: whoever has work just after its end does not wake the loop.
			if punctual != nil {
				punctual.set(again)
			}
		}
	})
	return l
}

type loop struct {
	wake, rang Signal
	stop       chan struct{}
	running    sync.WaitGroup
}

// wait reports false once the loop is stopped. It ignores an alarm for an earlier wait.
func (l *loop) wait(timer *time.Timer, began time.Time, length time.Duration) bool {
	for {
		select {
		case <-l.wake:
		case <-timer.C:
		case <-l.rang:
			if time.Since(began) < length {
				continue
			}
		case <-l.stop:
			return false
		}
		return true
	}
}

func (l *loop) Wake() { l.wake.Raise() }

func (l *loop) Stop() {
	close(l.stop)
	l.running.Wait()
}
