//go:build e2e

package replay

import "testing"

func TestTraceOnTwentyNodes(t *testing.T) {
	policy, log := oneLimit("by: ip, rate: 10/min, algorithm: fixed-window"), trace(t, "apache-2015.log")
	one, twenty := reportOf(t, policy, log).Admitted, reportOf(t, policy, log, "-nodes", "20").Admitted
	t.Logf("one node admits %d and twenty admit %d: %+.2f%%", one, twenty, 100*float64(twenty-one)/float64(one))
	if 100*max(twenty-one, one-twenty) > one {
		t.Error("want them within 1%")
	}
}
