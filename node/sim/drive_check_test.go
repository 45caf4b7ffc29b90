package sim

import (
	"context"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
)

// The files named drive_ give the tests the rest of a node's calls, on a simulated node.

// CheckAll is Check for [node.Node.CheckAll], and gives done the same two results.
func (c *Cluster) CheckAll(number int, reqs []node.Request, done func(Outcome, []node.Decision)) error {
	if !c.Running(number) {
		return node.ErrClosed
	}
	m := c.members[number]
	ch := m.newCheck(nil)
	ch.done = func(out Outcome) {
		var each []node.Decision
		for _, dec := range ch.Each() {
			each = append(each, node.Decision(dec))
		}
		done(out, each)
	}
	hold, err := m.replica.CheckAll(context.Background(), m.now(), requestsOf(reqs), &ch.Call)
	if err == nil {
		m.await(ch, hold)
	}
	return err
}

func requestsOf(reqs []node.Request) (all []decide.Request) {
	for _, req := range reqs {
		all = append(all, decide.Request(req))
	}
	return all
}

// Charge is [node.Node.Charge] on one node.
func (c *Cluster) Charge(number int, reqs ...node.Request) error {
	return c.operate(number, func(r *replica.Replica, now int64) error {
		return r.Charge(context.Background(), now, requestsOf(reqs), new(replica.Call))
	})
}

// Refund is [node.Node.Refund] on one node.
func (c *Cluster) Refund(number int, reqs ...node.Request) error {
	return c.operate(number, func(r *replica.Replica, now int64) error {
		return r.Refund(context.Background(), now, requestsOf(reqs), new(replica.Call))
	})
}

// Peek is [node.Node.Peek] on one node.
func (c *Cluster) Peek(number int, req node.Request) (node.Decision, error) {
	if !c.Running(number) {
		return node.Decision{}, node.ErrClosed
	}
	m := c.members[number]
	dec, err := m.replica.Peek(context.Background(), m.now(), (*decide.Request)(&req), new(replica.Call))
	return node.Decision(dec), err
}
