//go:build e2e

package node

import (
	"fmt"
	"testing"
	"time"
)

func TestLongPartitionHeals(t *testing.T) {
	t.Parallel()
	// By then memberlist has stopped gossiping to the dead, and would never heal alone.
	const apartFor, healWithin = 65 * time.Second, 15 * time.Second
	rigs := startRigs(t, 5, Config{ClusterSize: 5, MaxHold: 500 * time.Millisecond, Policy: rigParse(t, `
limits:
  - {name: bulk, by: token, rate: 1000000000/hour}
  - {name: local, by: token, rate: 100/hour}
  - {name: share, by: token, rate: 100/hour, on_partition: share}
  - {name: deny, by: token, rate: 100/hour, on_partition: deny}
`)})
	major, minor := rigs[:3], rigs[3:]
	before := rigs[0].spend("bulk", "alice", 500) + rigs[4].spend("bulk", "alice", 500)
	awaitUsed(t, "bulk", "alice", before, rigs...)

	heal, cutAt := sever(major, minor), time.Now()
	stop := keepSpending(t, "bulk", "alice", rigs...)
	for _, side := range [][]*rig{major, minor} {
		for _, r := range side {
			awaitEqual(t, "members of a side", len(side), r.Members)
		}
	}
	admitted := map[string][2]int64{"local": {100, 100}, "share": {60, 40}, "deny": {100, 0}}
	for limit, want := range admitted {
		got := [2]int64{major[0].spend(limit, "bob", 150), minor[0].spend(limit, "bob", 150)}
		t.Logf("%s: the side of 3 admitted %d, and the side of 2 admitted %d", limit, got[0], got[1])
		if got != want {
			t.Errorf("%s: want %v", limit, want)
		}
	}
	if d, err := minor[1].Allow(t.Context(), "deny", "carol"); err != nil || d.Reason != ReasonPartitioned {
		t.Errorf("deny on the minority: %+v, %v", d, err)
	}
	time.Sleep(time.Until(cutAt.Add(apartFor))) // the length of the fault, not a wait for its effect

	heal()
	healedAt := time.Now()
	for _, r := range rigs {
		awaitEqual(t, "members", len(rigs), r.Members)
	}
	total := before + stop()
	awaitUsed(t, "bulk", "alice", total, rigs...)
	for limit, sides := range admitted {
		awaitUsed(t, limit, "bob", sides[0]+sides[1], rigs...)
	}
	took := time.Since(healedAt)
	t.Logf("%v after a partition of %v, every node counts the %d checks admitted", took.Round(time.Millisecond), apartFor, total)
	if took > healWithin {
		t.Errorf("want at most %v", healWithin)
	}

	awaitFormed(t, rigs...)
	for i, limit := range []string{"local", "share", "deny"} {
		if got := minor[0].spend(limit, "bob", 1); got != 0 {
			t.Errorf("%s: healing gave a fresh quota", limit)
		}
		if got := minor[0].spend(limit, fmt.Sprint("new", i), 150); got != 100 {
			t.Errorf("%s: a new client got %d after healing, want 100", limit, got)
		}
	}
	for _, r := range rigs {
		r.wantUsed("bulk", "alice", total)
	}
}
