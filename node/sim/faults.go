package sim

import (
	"bytes"
	"time"
)

// faults is what is wrong with the cluster. It goes by node number, and so
// outlasts a restart.
type faults struct {
	sides    map[int]int // the side of a partition, which is 0 for the rest
	lastSide int
	broken   [][2]int
	skews    map[int]time.Duration
	tape     *[]packet
}

// Running reports whether a node takes checks: it has not crashed, and is neither
// paused nor stopping.
func (c *Cluster) Running(number int) bool {
	m := c.members[number]
	return !m.dead && !m.paused && !m.leaving
}

// Crash kills a node. What it has sent still arrives, and its peers declare it
// dead 7 to 10 seconds later.
func (c *Cluster) Crash(number int) {
	m := c.members[number]
	m.leaving = false
	m.exit()
}

func (m *member) exit() {
	if m.dead {
		return
	}
	m.dead, m.died, m.paused = true, m.Cluster.now, false
	m.backlog, m.views, m.waiting = nil, nil, nil
	delete(m.byID, m.id)
	m.reconsider()
}

// Snapshot returns what a node would write to its state folder now, or as it ended.
func (c *Cluster) Snapshot(number int) []byte {
	var buf bytes.Buffer
	m := c.members[number]
	_ = m.engine.WriteSnapshot(m.now(), &buf) // a buffer takes every write
	return buf.Bytes()
}

// Pause stops a node as SIGSTOP does. Its clocks run on, and its packets wait.
func (c *Cluster) Pause(number int) {
	if m := c.members[number]; !m.dead {
		m.paused = true
		c.reconsider()
	}
}

// Resume lets a paused node go on.
func (c *Cluster) Resume(number int) {
	m := c.members[number]
	backlog := m.backlog
	m.paused, m.backlog = false, nil
	for _, work := range backlog {
		m.after(0, work)
	}
	c.reconsider()
}
