package sim

import (
	"context"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// longestWait keeps the time of an event from overflowing.
const longestWait = 100 * 365 * 24 * time.Hour

// Lines is the waiters of a cluster, in their order for each node and key.
type Lines struct {
	cluster *Cluster
	waiters map[lineID][]*waiter
}

type lineID struct {
	member *member
	key    store.Key
}

// NewLines returns empty lines.
func NewLines(c *Cluster) *Lines { return &Lines{cluster: c, waiters: make(map[lineID][]*waiter)} }

// waiter is a call of WaitFor.
type waiter struct {
	call
	member   *member
	lines    map[lineID][]*waiter
	req      node.Request
	line     check.Line
	began    int64
	patience time.Duration
	refusals int
	ended    bool
	answer   func(Outcome, error)
}

// WaitFor is [node.Node.WaitFor] with a context that ends after patience. It calls done as
// Check does. The Outcome's Waited is the whole wait, but for a leaky bucket's Delay.
// Unlike a node, it learns of a freed slot only when it next looks.
func (l *Lines) WaitFor(number int, req node.Request, patience time.Duration, done func(Outcome, error)) error {
	c := l.cluster
	if !c.Running(number) {
		return node.ErrClosed
	}
	m := c.members[number]
	w := &waiter{member: m, lines: l.waiters, req: req, began: m.now(), patience: patience, answer: done}
	w.decided = w.judge
	var line check.Line
	var waits bool
	if err := c.resolve(number, (*check.Check).BeginDry, []node.Request{req}, func(ck *check.Check) error {
		line, waits = ck.Line()
		return nil
	}); err != nil {
		return err
	}
	var ahead []*waiter
	if waits {
		w.line, ahead = line, w.lines[lineID{m, line.Key}]
		w.lines[lineID{m, line.Key}] = append(ahead, w)
	}
	switch {
	case len(ahead) == 0:
		w.try()
	case line.Soonest(costOf(ahead)) > patience:
		w.end(Outcome{}, replica.ErrTooLate)
	default:
		m.after(min(patience, longestWait), w.giveUp)
	}
	return nil
}

func costOf(waiters []*waiter) (sum int64) {
	for _, w := range waiters {
		sum = crdt.Sum(sum, w.line.Cost)
	}
	return sum
}

func (w *waiter) waited() time.Duration { return time.Duration(w.member.now() - w.began) }

// giveUp ends a wait that has not reached the head of its line. The head watches its own time.
func (w *waiter) giveUp() {
	if !w.ended && w.lines[lineID{w.member, w.line.Key}][0] != w {
		w.end(Outcome{}, context.DeadlineExceeded)
	}
}

func (w *waiter) try() {
	switch {
	case w.member.leaving:
		w.end(Outcome{}, node.ErrClosed)
	case w.waited() > w.patience:
		w.end(Outcome{}, context.DeadlineExceeded)
	default:
		if err := w.member.begin(&w.call, w.req); err != nil {
			w.end(Outcome{}, err)
		}
	}
}

func (w *waiter) judge() {
	m, left := w.member, max(0, w.patience-w.waited())
	w.Pace(m.now(), left)
	if w.Admitted() {
		w.end(m.outcome(&w.call), nil)
		return
	}
	retry, err := m.replica.Retry(w.Check, w.refusals, left)
	if err != nil {
		m.outcome(&w.call) // a wait that is given up counts as a refusal
		w.end(Outcome{}, err)
		return
	}
	w.refusals++
	m.after(min(retry.After, min(left, longestWait)+1), w.try)
}

// end lets the next in line try.
func (w *waiter) end(out Outcome, err error) {
	m, key := w.member, lineID{w.member, w.line.Key}
	place := slices.Index(w.lines[key], w)
	if place >= 0 {
		w.lines[key] = slices.Delete(w.lines[key], place, place+1)
	}
	if len(w.lines[key]) == 0 {
		delete(w.lines, key)
	} else if place == 0 {
		m.after(0, w.lines[key][0].try)
	}
	w.ended, out.Waited = true, w.waited()
	w.answer(out, err)
}
