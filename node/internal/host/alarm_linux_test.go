package host

import (
	"testing"
	"time"
)

// How punctual it is shows in BenchmarkHeldChecks, in package bench.
func TestAlarmRingsEachTimeThatItIsSet(t *testing.T) {
	a, rang := newAlarm(), make(chan time.Time)
	go func() {
		defer close(rang)
		a.listen(func() { rang <- time.Now() })
	}()
	for _, after := range []time.Duration{time.Millisecond, 0, -time.Second} {
		set := time.Now()
		a.set(after)
		select {
		case at, listening := <-rang:
			if !listening || at.Sub(set) < after {
				t.Fatalf("set for %v, it rang after %v; still listening: %t", after, at.Sub(set), listening)
			}
		case <-time.After(time.Minute):
			t.Fatalf("set for %v, it did not ring", after)
		}
	}
	a.close()
	if _, listening := <-rang; listening {
		t.Error("it rang once more than it was set")
	}
}
