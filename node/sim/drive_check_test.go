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
func (c *Cluster) resolve(number int, begin func(*check.Check, *check.Rules, int64), reqs []node.Request, use func(*check.Check) error) error {
	return c.operate(number, func(r *replica.Replica, now int64) error {
		ck := new(check.Room).Check()
		begin(ck, r.Settings.Rules(), now)
		if err := ck.Add(context.Background(), reqs...); err != nil {
			return err
		}
		return use(ck)
	})
}

// Charge is [node.Node.Charge] on one node.
func (c *Cluster) Charge(number int, reqs ...node.Request) error {
	return c.resolve(number, (*check.Check).BeginSpent, reqs, func(ck *check.Check) error {
		c.members[number].replica.Spend(ck)
		return nil
	})
}

// Refund is [node.Node.Refund] on one node.
func (c *Cluster) Refund(number int, reqs ...node.Request) error {
	return c.resolve(number, (*check.Check).BeginSpent, reqs, c.members[number].replica.Refund)
}

// Peek is [node.Node.Peek] on one node.
func (c *Cluster) Peek(number int, req node.Request) (dec node.Decision, err error) {
	err = c.resolve(number, (*check.Check).BeginDry, []node.Request{req}, func(ck *check.Check) error {
		dec = ck.Peek()
		return nil
	})
	return dec, err
}
