package replica

import "github.com/gossiplimit/gossiplimit/node/internal/check"

// settleLate moves a charge to the token's account, at its true cost, if the request went
// without its lookup and that has since been answered. It reports whether it has.
func (r *Replica) settleLate(now int64, receipt *check.Receipt, units int64) bool {
	if receipt.Late == nil || units <= 0 {
		return false
	}
	ck := new(check.Room).Check()
	if !ck.BeginLate(r.Settings.Rules(), now, receipt, units) {
		return false
	}
	receipt.Settle(now, 0)
	r.Spend(ck)
	return true
}
