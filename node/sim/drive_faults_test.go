package sim

import (
	"bytes"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const pollEvery = 10 * time.Millisecond

// The default patience of package node.
const (
	handOverWithin = 2500 * time.Millisecond
	readyWithin    = 30 * time.Second
)

// Ready reports whether a node runs and has caught up, as [node.Node.Ready] does.
func (c *Cluster) Ready(number int) bool { return c.Running(number) && c.members[number].ready }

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

// StepClock moves a node's wall clock forward, or back if d is negative.
func (c *Cluster) StepClock(number int, d time.Duration) {
	if c.skews == nil {
		c.skews = make(map[int]time.Duration)
	}
	c.skews[number] += d
}

// introduce makes a new member known. It and its seed swap lists of members, and the
// others learn of it by gossip.
func (c *Cluster) introduce(m *member) {
	swap, seeded := 4*c.cfg.Network.Delay, false
	for _, peer := range c.members {
		if peer == m || peer.dead {
			continue
		}
		ours, theirs := &view{of: peer}, &view{of: m}
		m.views, peer.views = append(m.views, ours), append(peer.views, theirs)
		switch {
		case !c.together(m, peer):
			continue
		case peer.paused:
			peer.notify(theirs, true, 0)
			m.notify(ours, true, swap) // it is on the seed's list
			continue
		case seeded:
			peer.notify(theirs, true, c.between(swap, swap+spreadWithin))
		default:
			peer.notify(theirs, true, swap)
		}
		m.notify(ours, true, swap)
		seeded = true
	}
}

// poll calls then once done has come true or the patience has ended.
func (m *member) poll(patience time.Duration, done func() bool, then func()) {
	if patience <= 0 || done() {
		then()
		return
	}
	m.after(pollEvery, func() { m.poll(patience-pollEvery, done, then) })
}

// Record starts to keep the messages that are delivered, up to a million. The
// function that it returns stops that, and delivers them all again.
func (c *Cluster) Record() (replay func()) {
	tape := new([]packet)
	c.tape = tape
	return func() {
		if c.tape == tape {
			c.tape = nil
		}
		for _, p := range *tape {
			// A packet goes to an address, whichever run of the node is there now.
			c.members[p.to].deliver(0, p.msg)
		}
	}
}
