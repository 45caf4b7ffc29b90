package sim

import (
	"bytes"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// The default patience of package node.
const (
	handOverWithin = 2500 * time.Millisecond
	readyWithin    = 30 * time.Second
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

// Ready reports whether a node runs and has caught up, as [node.Node.Ready] does.
func (c *Cluster) Ready(number int) bool { return c.Running(number) && c.members[number].ready }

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

// Stop begins to stop a node as [node.Node.Close] does: waiting checks end, and it
// hands over its last counts. That takes some time to Run.
func (c *Cluster) Stop(number int) {
	m := c.members[number]
	if m.dead || m.leaving {
		return
	}
	m.leaving = true
	m.do(func() {
		m.poll(handOverWithin, func() bool { return m.replica.Leave(m.now()) }, m.exit)
	})
}

// Snapshot returns what a node would write to its state folder now, or as it ended.
func (c *Cluster) Snapshot(number int) []byte {
	var buf bytes.Buffer
	m := c.members[number]
	_ = m.engine.WriteSnapshot(m.now(), &buf) // a buffer takes every write
	return buf.Bytes()
}

// Add starts one more node with the Config's policy, and returns its number. It is not
// Ready until it has joined and caught up.
func (c *Cluster) Add() (number int, err error) { return c.AddWith(Launch{}) }

// Launch says how a node starts.
type Launch struct {
	// Policy is the node's own, as if given in code. If it is nil, a new node has the
	// Config's, and a restarted one that of its last run.
	Policy *policy.Policy
	// Snapshot, if not nil, is what its state folder holds. On a restart the folder also
	// tells which policy the last run had as its own.
	Snapshot []byte
}

func (l Launch) own(otherwise *compiled.Policy) (*compiled.Policy, error) {
	if l.Policy == nil {
		return otherwise, nil
	}
	return compiled.Compile(l.Policy)
}

// AddWith is Add for a node that starts in another way, such as a canary.
func (c *Cluster) AddWith(l Launch) (number int, err error) {
	own, err := l.own(c.policy)
	if err != nil {
		return 0, err
	}
	m, err := c.newMember(len(c.members), own)
	if err != nil {
		return 0, err
	}
	c.members = append(c.members, m)
	return m.number, m.launch(l.Snapshot)
}

// Restart starts a node again as a new replica, from a Snapshot or from nil. One
// that has not ended crashes first. If the snapshot is damaged the node runs with
// what could be read, and the error says why.
func (c *Cluster) Restart(number int, snapshot []byte) error {
	return c.RestartWith(number, Launch{Snapshot: snapshot})
}

// RestartWith is Restart for a node that may come back with another policy, as in a deploy.
func (c *Cluster) RestartWith(number int, l Launch) error {
	last := c.members[number]
	own, err := l.own(last.own)
	if err != nil {
		return err
	}
	c.Crash(number)
	m, err := c.newMember(number, own)
	if err != nil {
		return err
	}
	c.ended.add(last)
	c.members[number] = m
	if l.Snapshot != nil {
		m.ownVersion = last.ownVersion
		m.replica.Settings.Recall(last.ownVersion)
	}
	return m.launch(l.Snapshot)
}

func (m *member) launch(snapshot []byte) (err error) {
	if snapshot != nil {
		err = m.replica.Restore(m.now(), bytes.NewReader(snapshot))
	}
	m.join()
	return err
}

func (m *member) join() {
	m.introduce(m)
	seedsTried := 5 * m.cfg.Network.Delay
	m.after(seedsTried, func() {
		m.poll(readyWithin, func() bool { return m.replica.CaughtUp(true) }, m.setReady)
	})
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

// StepClock moves a node's wall clock forward, or back if d is negative.
func (c *Cluster) StepClock(number int, d time.Duration) {
	if c.skews == nil {
		c.skews = make(map[int]time.Duration)
	}
	c.skews[number] += d
}
