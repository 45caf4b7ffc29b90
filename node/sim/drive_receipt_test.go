package sim

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// finishPatience is as in package node.
const finishPatience = 2 * time.Second

// Receipt is [node.Result.Receipt]. Receipts last for [node.DefaultReceiptTTL].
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
	to, body, err := replica.FinishCall(receipt, status, costs)
	if err != nil {
		done(err)
		return
	}
	m := c.members[number]
	m.do(func() {
		m.callMembers(wire.TopicFinish, body, finishPatience, []store.ID{to}, func(replies []gossip.Reply) {
			done(replica.FinishError(replies[0]))
		})
	})
}
