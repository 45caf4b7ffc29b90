package sim

import (
	"slices"
	"time"
)

// How long memberlist takes to tell a node of a change.
const (
	spreadWithin = 400 * time.Millisecond // a join or a goodbye
	failureAfter = 7 * time.Second
	crashWithin  = 10 * time.Second
	splitWithin  = 20 * time.Second
	rejoinWithin = 3 * time.Second
)

// view is what one member is about to believe of another.
type view struct {
	of      *member
	live    bool
	changes int // a notice that is overtaken by a later change is void
}

// reconsider sets going the notices that a fault, or its end, will lead to.
func (c *Cluster) reconsider() {
	for _, m := range c.members {
		for _, v := range m.views {
			together := c.together(m, v.of)
			switch live := together && !v.of.dead && !v.of.paused; {
			case live == v.live:
			case live:
				m.notify(v, true, c.between(0, rejoinWithin))
			case !together:
				m.notify(v, false, c.between(failureAfter, splitWithin))
			case v.of.leaving && v.of.dead:
				m.notify(v, false, c.between(0, spreadWithin))
			default:
				m.notify(v, false, c.between(failureAfter, crashWithin))
			}
		}
		m.views = slices.DeleteFunc(m.views, func(v *view) bool { return v.of.dead })
	}
}

func (m *member) notify(v *view, live bool, delay time.Duration) {
	v.live, v.changes = live, v.changes+1
	change := v.changes
	m.after(delay, func() {
		// Word of a member spreads through the others, even while it is paused.
		spreads := live && !v.of.dead && m.together(m, v.of)
		switch {
		case v.changes != change && !spreads:
		case live:
			m.engine.Joined(m.now(), v.of.id)
		default:
			m.engine.Gone(v.of.id)
		}
	})
}

// Members returns how many members a node takes to be live, itself included.
func (c *Cluster) Members(number int) int { return c.members[number].engine.Members() }
