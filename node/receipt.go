package node

import (
	"context"
	"errors"
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// The errors of [Node.FinishReceipt].
var (
	// ErrBadReceipt is for bytes that are no receipt, or an altered one.
	ErrBadReceipt = replica.ErrBadReceipt
	// ErrReceiptExpired is for a receipt that is over a day old. Its estimated cost stands.
	ErrReceiptExpired = replica.ErrReceiptExpired
	// ErrReceiptLost says that the member that settles the receipt could not be reached
	// for 10 s. It is safe to try again.
	ErrReceiptLost = replica.ErrReceiptLost
)

// Receipt hands an admitted request over to whoever has the bytes, for [Node.FinishReceipt]
// on any member. The Result's own Finish and FreeSlots then do nothing. If no finish
// comes within [Config.ReceiptTTL], the slots are freed. A true cost is taken for a day, even
// if this node has gone by then.
//
// A receipt is encrypted, and tells nothing of the request. There is one for each: a second call returns
// nil, as does a call for a request that was refused or has been finished.
func (r *Result) Receipt() []byte {
	if r == nil || r.node == nil {
		return nil
	}
	if r.finished.Swap(true) {
		return nil
	}
	charges := r.receipts
	if r.freed.Swap(true) {
		charges = slices.DeleteFunc(slices.Clone(charges), func(c check.Receipt) bool { return c.Concurrent() })
	}
	return r.node.replica.GiveReceipt(r.node.now(), charges)
}

// FinishReceipt is [Result.FinishStatus] for a request that any member has admitted. A second
// finish changes nothing, and is no error. If the member that gave the receipt has just died,
// the call waits a few seconds for another to take its place.
func (n *Node) FinishReceipt(ctx context.Context, receipt []byte, status int, costs ...Cost) error {
	f := replica.Finish{Receipt: receipt, Status: status, Costs: costs}
	deadline := n.now() + int64(replica.FinishPatience)
	err := n.tryFinish(ctx, &f)
	for errors.Is(err, ErrReceiptLost) && n.now() < deadline {
		<-n.source.BriefTimer(n.source.Now().Add(replica.FinishPause), nil).C
		err = n.tryFinish(ctx, &f)
	}
	return n.replica.EndFinish(&f, err)
}

func (n *Node) tryFinish(ctx context.Context, f *replica.Finish) error {
	if err := n.usable(ctx); err != nil {
		return err
	}
	member, body, err := n.replica.TryFinish(n.now(), f)
	if member == 0 {
		return err
	}
	replies, err := n.callMembers(ctx, wire.TopicFinish, body, replica.CallPatience, member)
	if err != nil {
		return err
	}
	return replica.FinishError(replies[0])
}
