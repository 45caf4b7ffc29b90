package node

import (
	"context"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// finishPatience is how long FinishReceipt waits for the member that gave the receipt.
const finishPatience = 2 * time.Second

// The errors of [Node.FinishReceipt].
var (
	// ErrBadReceipt is for bytes that are no receipt, or an altered one.
	ErrBadReceipt = replica.ErrBadReceipt
	// ErrReceiptExpired is for a receipt older than [Config.ReceiptTTL].
	ErrReceiptExpired = replica.ErrReceiptExpired
	// ErrReceiptLost says that the member that gave the receipt could not be reached. It is
	// safe to try again. If that member has gone, the slots are freed within seconds, and
	// the estimated cost stands: [Node.Charge] and [Node.Refund] can correct it.
	ErrReceiptLost = replica.ErrReceiptLost
)

// Receipt hands an admitted request over to whoever has the bytes, for [Node.FinishReceipt]
// on any member. The Result's own Finish and FreeSlots then do nothing. If no finish
// comes within [Config.ReceiptTTL], the slots are freed and the estimated cost stands.
//
// A receipt tells nothing of the request. There is one for each: a second call returns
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

// FinishReceipt is [Result.FinishStatus] for a request that any member has admitted. It
// passes the finish to that member, and waits for its answer. A second finish changes
// nothing, and is no error while the receipt lasts.
func (n *Node) FinishReceipt(ctx context.Context, receipt []byte, status int, costs ...Cost) error {
	if err := n.usable(ctx); err != nil {
		return err
	}
	member, body, err := replica.FinishCall(receipt, status, costs)
	if err != nil {
		return err
	}
	replies, err := n.callMembers(ctx, wire.TopicFinish, body, finishPatience, member)
	if err != nil {
		return err
	}
	return replica.FinishError(replies[0])
}
