package replica

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
)

// End ends a check, as its own End does, and shows it to all that watches checks.
func (r *Replica) End(ck *check.Check, overall *api.Decision, each *[]api.Decision) {
	ck.End(overall, each)
	if ck.Marked() {
		r.Notices.Observe(ck)
	}
	if ck.Refusing() {
		r.Operator.Record(ck)
	}
}

// Spend counts the costs of a dry check, as its own Spend does, and looks for the marks
// that they cross.
func (r *Replica) Spend(ck *check.Check) {
	ck.Spend()
	r.Notices.Observe(ck)
}

// Refund gives back what Spend would count.
func (r *Replica) Refund(ck *check.Check) error {
	if r.unread() && ck.MeetsBudget() {
		return ErrUnread
	}
	ck.Refund()
	return nil
}

// Finish settles an admitted request by its response's status, unless that is 0, and by
// its true costs, of which the last for a limit counts.
// Call it once, and before Free, so that whoever takes a freed slot meets the debt.
func (r *Replica) Finish(now int64, receipts []check.Receipt, status int, costs []api.Cost) {
	for _, c := range costs {
		r.checkName(c, receipts)
	}
	for i := range receipts {
		receipt := &receipts[i]
		if receipt.InFlight() {
			receipt.Settle(now, 0)
			continue
		}
		if undone := receipt.SettleStatus(now, status); undone {
			continue
		}
		for _, c := range slices.Backward(costs) {
			if receipt.Takes(c) {
				if !r.settleLate(now, receipt, c.Units) {
					receipt.Settle(now, max(0, c.Units))
				}
				break
			}
		}
		r.Notices.Settled(now, receipt)
	}
}

// checkName reports a true cost that no request could have been charged under.
func (r *Replica) checkName(c api.Cost, receipts []check.Receipt) {
	if c.Limit == "" || slices.ContainsFunc(receipts, func(receipt check.Receipt) bool { return receipt.Takes(c) }) {
		return
	}
	if l := r.Settings.Rules().Find(c.Limit); l == nil || l.Concurrent() {
		r.Mistakes.Report(mistakes.UnknownCostLimit, c.Limit,
			"a true cost names no limit of rate in the policy, and is not counted; correct the name")
	}
}

// Free frees an admitted request's concurrency slots. Call it once.
func (r *Replica) Free(now int64, receipts []check.Receipt) {
	for i := range receipts {
		if receipts[i].Concurrent() {
			receipts[i].Settle(now, 0)
		}
	}
	if r.cfg.Freed != nil {
		r.cfg.Freed(receipts)
	}
}
