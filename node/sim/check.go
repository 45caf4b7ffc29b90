package sim

import (
	"context"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

// Outcome is the end of a check.
type Outcome struct {
	node.Decision
	// Held says that the check waited for peers, and Waited is for how long.
	Held   bool
	Waited time.Duration
	// Delay is how long a leaky bucket then keeps the request.
	Delay time.Duration

	member   *member
	receipts *[]decide.Receipt
}

// Finish frees the concurrency slots of an admitted request, if its node still
// runs. Only the first call counts.
func (o Outcome) Finish() {
	if o.receipts == nil || o.member.dead {
		return
	}
	receipts := *o.receipts
	*o.receipts = nil
	o.member.do(func() {
		for _, r := range receipts {
			o.member.engine.Settle(o.member.now(), &r.Receipt, 0)
		}
	})
}

type check struct {
	plan  decide.Plan
	hold  *engine.Hold
	began int64
	done  func(Outcome)
}

// Check gives a request to a node. It calls done at once, or from Run if the check
// has to wait, and never if the node crashes meanwhile. A node that is not
// [Cluster.Running] answers [node.ErrClosed].
func (c *Cluster) Check(number int, req node.Request, done func(Outcome)) error {
	if !c.Running(number) {
		return node.ErrClosed
	}
	m := c.members[number]
	ch := m.spare
	if m.spare = nil; ch == nil {
		ch = new(check)
	}
	var err error
	ch.began, ch.done = c.now, done
	if ch.hold, err = m.decider.Begin(context.Background(), m.now(), (*decide.Request)(&req), &ch.plan); err != nil {
		return err
	}
	if ch.hold == nil {
		m.end(ch)
	} else {
		m.waiting = append(m.waiting, ch)
	}
	return nil
}

// Usage returns how much of a limit the request's client has used, as far as one
// node knows. It charges nothing.
func (c *Cluster) Usage(number int, limit string, req node.Request) (int64, error) {
	m := c.members[number]
	if m.dead {
		return 0, node.ErrClosed
	}
	used, _, err := m.decider.Usage(context.Background(), m.now(), limit, (*decide.Request)(&req))
	return used, err
}

// collect ends the checks that have been decided.
func (m *member) collect() {
	if len(m.waiting) == 0 || m.engine.Waiting() == len(m.waiting) {
		return
	}
	var decided []*check
	m.waiting = slices.DeleteFunc(m.waiting, func(ch *check) bool {
		select {
		case <-ch.hold.Done():
			decided = append(decided, ch)
			return true
		default:
			return false
		}
	})
	for _, ch := range decided {
		ch.plan.Resume(ch.hold)
		m.end(ch)
	}
}

func (m *member) end(ch *check) {
	var dec decide.Decision
	ch.plan.End(&dec, nil)
	out := Outcome{Decision: node.Decision(dec), Held: ch.hold != nil, Waited: time.Duration(m.Cluster.now - ch.began)}
	if dec.Allowed {
		out.Delay = ch.plan.Delay()
		var buf [4]decide.Receipt
		if slots := slices.DeleteFunc(ch.plan.Receipts(buf[:0]), func(r decide.Receipt) bool { return !r.Concurrent() }); len(slots) > 0 {
			kept := slices.Clone(slots)
			out.member, out.receipts = m, &kept
		}
	}
	m.spare = ch
	ch.done(out)
}
