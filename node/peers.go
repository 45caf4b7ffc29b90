package node

import (
	"cmp"
	"context"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// await waits until a hold is decided, or withdraws it if the context ends first.
func (n *Node) await(ctx context.Context, hold *admit.Hold) error {
	timer := n.source.BriefTimer(n.timeAt(hold.Deadline), hold.Done())
	defer timer.Stop()
	select {
	case <-hold.Done():
	case <-timer.C:
		// On a busy machine, a peer's silence may be only this node's own backlog.
		now := n.now()
		n.transport.Drain(hold.Done())
		if !host.IsClosed(hold.Done()) { // else some of the backlog is left, which other checks may need
			n.engine.Flush(max(now, hold.Deadline))
			n.flusher.wake() // so that it learns when it is next due
		}
	case <-ctx.Done():
		if n.engine.Admission.Cancel(n.now(), hold) {
			return ctx.Err()
		}
	case <-n.loops.ctx.Done():
		if n.engine.Admission.Cancel(n.now(), hold) {
			return ErrClosed
		}
	}
	<-hold.Done()
	return nil
}

// callMembers asks some members, of which this node may be one, and waits for their
// replies for as long as its patience lasts.
func (n *Node) callMembers(ctx context.Context, topic wire.Topic, body []byte, patience time.Duration, to ...store.ID) ([]gossip.Reply, error) {
	call := n.engine.Call(n.now(), topic, body, to...)
	timer := n.source.BriefTimer(n.source.Now().Add(patience), call.Done())
	defer timer.Stop()
	var err error
	select {
	case <-call.Done():
	case <-timer.C:
	case <-ctx.Done():
		err = ctx.Err()
	case <-n.loops.ctx.Done():
		err = ErrClosed
	}
	return n.engine.EndCall(call), err
}

// askAll puts an operator's question to every member. Hear gets the replies, and a way to name a member.
func (n *Node) askAll(ctx context.Context, topic wire.Topic, body []byte, hear func([]gossip.Reply, func(store.ID) string)) error {
	addrs := n.memberAddrs()
	replies, err := n.callMembers(ctx, topic, body, ops.InquiryPatience, n.engine.MemberIDs()...)
	hear(replies, func(id store.ID) string { return cmp.Or(addrs[id], "a new member") })
	return err
}

func (n *Node) memberAddrs() map[store.ID]string {
	addrs := map[store.ID]string{}
	for _, m := range n.transport.Members() {
		addrs[m.ID] = m.Addr
	}
	return addrs
}
