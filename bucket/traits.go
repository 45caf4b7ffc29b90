package bucket

import "time"

// Holds reports whether a charge counts until its holder gives it back, as a
// concurrency slot does, and not for a time. See [Meter.Renew].
func (m *Meter) Holds() bool { return m.rule.Algorithm == Concurrency }

// Queues reports whether an admitted request waits for a turn, which depends on
// every request before it.
func (m *Meter) Queues() bool { return m.rule.Algorithm == LeakyBucket }

// Turns returns how long a queue takes to let n units go. It is 0 where the rule
// has no queue.
func (m *Meter) Turns(n int64) time.Duration {
	if !m.Queues() || m.rule.Amount == 0 {
		return 0
	}
	wait, _ := mulDiv(n, int64(m.rule.Window), m.rule.Amount)
	return min(time.Duration(wait), longestWait)
}
