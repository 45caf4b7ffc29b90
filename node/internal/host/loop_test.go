package host

import (
	"testing"
	"time"
)

// The timer and the alarm both end each wait, and the work must not run for both.
func TestALoopNeverWorksEarly(t *testing.T) {
	var due time.Time
	runs, done := 0, make(chan struct{})
	l := System{Punctual: true}.Loop(0, func() time.Duration {
		if early := time.Until(due); early > 0 {
			t.Errorf("run %d came %v early", runs, early)
		}
		if runs++; runs == 100 {
			close(done)
			return Never
		}
		again := []time.Duration{0, time.Millisecond, briefWait}[runs%3]
		due = time.Now().Add(again)
		return again
	})
	<-done
	l.Stop()
}
