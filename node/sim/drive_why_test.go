package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/why"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Why is [node.Node.Why]. It calls done once the members have answered, from Run. A member
// that has not is named as "node" and its number.
func (c *Cluster) Why(number int, limit string, of node.Subject, since time.Duration, done func(why.Report)) error {
	return c.operate(number, func(r *replica.Replica, now int64) error {
		m := c.members[number]
		in, err := r.Operator.Inquire(context.Background(), now, limit, of, since)
		if err == nil {
			m.hear(in, func() { done(r.Operator.Report(m.now(), in)) })
		}
		return err
	})
}

// ResetUsage is [node.Node.Reset] without the report. The counters that only the members' refusals lead
// to are forgiven later, from Run. So it returns an error if the subject alone leads to
// none, and goes on all the same.
func (c *Cluster) ResetUsage(number int, limit string, of node.Subject) error {
	return c.operate(number, func(r *replica.Replica, now int64) error {
		m := c.members[number]
		reset, err := r.Operator.BeginReset(context.Background(), now, limit, of)
		if err != nil || reset.Inquiry == nil {
			return err
		}
		m.hear(reset.Inquiry, func() { _ = r.Operator.EndReset(m.now(), reset) }) // its one error is Unplaced
		return reset.Unplaced
	})
}

func (m *member) hear(in *ops.Inquiry, then func()) {
	m.callMembers(wire.TopicRefusals, in.Body, ops.InquiryPatience, m.engine.MemberIDs(), func(replies []gossip.Reply) {
		in.Hear(replies, func(id store.ID) string {
			if peer := m.byID[id]; peer != nil {
				return fmt.Sprint("node ", peer.number)
			}
			return "a node that has ended"
		})
		then()
	})
}
