package policy

import "slices"

const maxNotifications = 8

// NumNotifications returns how many marks the limit notifies at: at most 8.
func (l *CompiledLimit) NumNotifications() int { return len(l.source.NotifyAt) }

// NotifyAt returns mark i, in rising order: its percentage, and the least usage
// that reaches it under a rule of this capacity.
func (l *CompiledLimit) NotifyAt(i int, capacity int64) (percent int, used int64) {
	percent = l.source.NotifyAt[i]
	p := int64(percent)
	// In two parts, so that no capacity overflows.
	return percent, capacity/100*p + (capacity%100*p+99)/100
}

func (c *compiler) notifications(at place, s *Limit) {
	s.NotifyAt = slices.Compact(slices.Sorted(slices.Values(s.NotifyAt)))
	if len(s.NotifyAt) == 0 {
		return
	}
	c.needsRate(at, "notify_at", s)
	if len(s.NotifyAt) > maxNotifications || s.NotifyAt[0] < 1 || slices.Max(s.NotifyAt) > 100 {
		c.fail(at.key("notify_at"), "notify_at takes at most %d marks from 1%% to 100%%, such as [80%%, 100%%]", maxNotifications)
	}
}
