package sim

import (
	"context"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
)

// The files named drive_ give the tests the rest of a node's calls, on a simulated node.

// CheckAll is Check for [node.Node.CheckAll], and gives done the same two results.
func (c *Cluster) CheckAll(number int, reqs []node.Request, done func(Outcome, []node.Decision)) error {
	if !c.Running(number) {
		return node.ErrClosed
	}
	m := c.members[number]
	ch := m.newCall(nil)
	ch.done = func(out Outcome) { done(out, ch.Each()) }
	return m.begin(ch, reqs...)
}

// resolve gives use the charges of some requests, in a check that will not be submitted.
func (c *Cluster) resolve(number int, reqs []node.Request, use func(*check.Check)) error {
	return c.operate(number, func(r *replica.Replica, now int64) error {
		ck := new(check.Room).Check()
		ck.BeginDry(r.Settings.Rules(), now)
		err := ck.Add(context.Background(), reqs...)
		if err == nil {
			use(ck)
		}
		return err
	})
}

// Charge is [node.Node.Charge] on one node.
func (c *Cluster) Charge(number int, reqs ...node.Request) error {
	return c.resolve(number, reqs, func(ck *check.Check) { c.members[number].replica.Spend(ck) })
}

// Refund is [node.Node.Refund] on one node.
func (c *Cluster) Refund(number int, reqs ...node.Request) error {
	return c.resolve(number, reqs, (*check.Check).Refund)
}

// Peek is [node.Node.Peek] on one node.
func (c *Cluster) Peek(number int, req node.Request) (dec node.Decision, err error) {
	err = c.resolve(number, []node.Request{req}, func(ck *check.Check) { dec = ck.Peek() })
	return dec, err
}
