package sim

import (
	"context"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
)

// Outcome is the end of a check.
type Outcome struct {
	node.Decision
	// Held says that the check waited for peers, and Waited is for how long.
	Held   bool
	Waited time.Duration
	// Delay is how long a leaky bucket then keeps the request.
	Delay time.Duration

	bill *bill // nil for a refusal
}

// bill is what an admitted request was charged.
type bill struct {
	member   *member
	receipts []check.Receipt
	first    [1]check.Receipt // spares most requests a second allocation
	finished bool
}

// Finish frees the concurrency slots of an admitted request, if its node still
// runs. Only the first call of it, FinishWith or FinishStatus counts.
func (o Outcome) Finish() { o.FinishWith() }

// FinishWith is Finish that also settles true costs, as [node.Result.Finish] does.
func (o Outcome) FinishWith(costs ...node.Cost) { o.FinishStatus(0, costs...) }

// FinishStatus is [node.Result.FinishStatus].
func (o Outcome) FinishStatus(status int, costs ...node.Cost) {
	b := o.bill
	if b == nil || b.finished {
		return
	}
	b.finished = true
	settled := slices.Clone(costs) // a paused member settles them later
	m := b.member
	m.do(func() {
		m.replica.Finish(m.now(), b.receipts, status, settled)
		m.replica.Free(m.now(), b.receipts)
	})
}

// call is a check in the making.
type call struct {
	*check.Check
	room check.Room
	hold *admit.Hold
	done func(Outcome)
	// decided, if set, takes the place of done for a caller that may try again.
	decided func()
}

func (m *member) newCall(done func(Outcome)) *call {
	ch := m.spare
	m.spare = nil
	if ch == nil {
		ch = new(call)
	}
	ch.done = done
	return ch
}

// Check gives a request to a node. It calls done at once, or from Run if the check
// has to wait, and never if the node crashes meanwhile. A node that is not
// [Cluster.Running] answers [node.ErrClosed].
func (c *Cluster) Check(number int, req node.Request, done func(Outcome)) error {
	if !c.Running(number) {
		return node.ErrClosed
	}
	m := c.members[number]
	return m.begin(m.newCall(done), req)
}

// begin submits a check, which ends now or once its hold is done.
func (m *member) begin(ch *call, reqs ...node.Request) error {
	ch.Check = ch.room.Check()
	ch.Begin(m.replica.Settings.Rules(), m.now())
	if err := ch.Add(context.Background(), reqs...); err != nil {
		return err
	}
	ch.hold = ch.Submit()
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
	rules := m.replica.Settings.Rules()
	l := rules.Find(limit)
	if l == nil {
		return 0, rules.UnknownLimit()
	}
	return l.Used(context.Background(), m.now(), &req), nil
}

// collect ends the checks that have been decided.
func (m *member) collect() {
	if len(m.waiting) == 0 {
		return
	}
	waits := m.engine.Admission.Waits()
	ended := waits.Holds - uint64(waits.Waiting)
	if ended == m.holdsEnded {
		return
	}
	m.holdsEnded = ended
	var decided []*call
	m.waiting = slices.DeleteFunc(m.waiting, func(ch *call) bool {
		select {
		case <-ch.hold.Done():
			decided = append(decided, ch)
			return true
		default:
			return false
		}
	})
	for _, ch := range decided {
		ch.Resume(ch.hold)
		m.end(ch)
	}
}

func (m *member) end(ch *call) {
	if ch.decided != nil {
		ch.decided()
		return
	}
	out := m.outcome(ch)
	m.spare = ch
	ch.done(out)
}

// outcome counts a check's decision, and returns it.
func (m *member) outcome(ch *call) Outcome {
	var dec node.Decision
	m.replica.End(ch.Check, &dec, nil)
	out := Outcome{Decision: dec, Held: ch.hold != nil, Waited: time.Duration(m.now() - ch.Began())}
	if dec.Allowed {
		out.Delay, out.bill = ch.Delay(), &bill{member: m}
		out.bill.receipts = ch.Receipts(out.bill.first[:0])
	}
	return out
}
