package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Receipt is [node.Result.Receipt]. Its slots last for [node.DefaultReceiptTTL].
func (o Outcome) Receipt() []byte {
	b := o.bill
	if b == nil || b.finished {
		return nil
	}
	b.finished = true
	return b.member.replica.GiveReceipt(b.member.now(), b.receipts)
}

// FinishReceipt is [node.Node.FinishReceipt] on one node. It calls done at once or from
// Run, and never if that node crashes meanwhile.
func (c *Cluster) FinishReceipt(number int, receipt []byte, status int, costs []node.Cost, done func(error)) {
	if !c.Running(number) {
		done(node.ErrClosed)
		return
	}
	m, f := c.members[number], &replica.Finish{Receipt: receipt, Status: status, Costs: slices.Clone(costs)}
	m.do(func() { m.finishBy(m.now()+int64(replica.FinishPatience), f, done) })
}

func (m *member) finishBy(deadline int64, f *replica.Finish, done func(error)) {
	tried := func(err error) {
		if errors.Is(err, replica.ErrReceiptLost) && m.now() < deadline {
			m.after(replica.FinishPause, func() { m.finishBy(deadline, f, done) })
			return
		}
		done(m.replica.EndFinish(f, err))
	}
	to, body, err := m.replica.TryFinish(m.now(), f)
	if to == 0 {
		tried(err)
		return
	}
	m.callMembers(wire.TopicFinish, body, replica.CallPatience, []store.ID{to}, func(replies []gossip.Reply) {
		tried(replica.FinishError(replies[0]))
	})
}

// callMembers asks some members, and passes on their replies once all have come or the
// patience has ended.
func (m *member) callMembers(topic wire.Topic, body []byte, patience time.Duration, to []store.ID, then func([]gossip.Reply)) {
	call := m.engine.Call(m.now(), topic, body, to...)
	done := func() bool {
		select {
		case <-call.Done():
			return true
		default:
			return false
		}
	}
	m.poll(patience, done, func() { then(m.engine.EndCall(call)) })
}
