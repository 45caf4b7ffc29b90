package sim_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// These move a client between terms whose budgets have other windows.

const threeWindows = `
limits:
  - name: spend
    rate: 100000/month
    algorithm: fixed-window
    plans: {trial: 90000/week, team: 90000/14d}`

var (
	onTrial = node.Request{Plan: "trial"}
	onTeam  = node.Request{Plan: "team"}
	monthly = node.Request{}
)

func newWindows(t *testing.T) story {
	return newStory(t, sim.Config{Nodes: 3, Policy: parsed(t, threeWindows), Start: time.Date(2026, 3, 10, 9, 0, 0, 0, time.UTC)})
}

// wantMonth adds a node, and wants every node to show so much used in March.
func (s story) wantMonth(used int) {
	s.t.Helper()
	_, err := s.Add()
	s.must(err)
	s.Run(5 * time.Second)
	s.wantBill(acmeByName, fmt.Sprintf("%d from Mar 1 to Apr 1, 0 before; %d left of 100000/month", used, 100_000-used))
}

func TestATrueCostReplacesItsEstimateInAnotherWindow(t *testing.T) {
	s := newWindows(t)
	stream := s.bill(0, 80_000, onTrial)
	s.bill(1, 300, monthly)
	stream.FinishWith(node.Cost{Units: 100})
	s.wantMonth(400)
}

func TestATrueCostReplacesItsEstimateInAnotherTimeZone(t *testing.T) {
	s := newWindows(t)
	stream := s.bill(0, 80_000, monthly)
	s.must(s.SetPolicy(0, parsed(t, strings.Replace(threeWindows, "    plans", "    timezone: Europe/London\n    plans", 1)), ""))
	s.Run(time.Second)
	s.bill(1, 300, monthly)
	stream.FinishWith(node.Cost{Units: 100})
	s.wantMonth(400)
}

func TestARefundComesOffWhatAnotherWindowHasCounted(t *testing.T) {
	s := newWindows(t)
	s.bill(0, 600, onTrial)
	s.bill(1, 300, monthly)
	s.must(s.Refund(2, node.Request{Client: "acme", Cost: 500}))
	s.wantMonth(400)
}

func TestABudgetHasTheUsageOfEveryWindow(t *testing.T) {
	s := newWindows(t)
	s.bill(0, 20, monthly)
	s.bill(0, 600, onTrial)
	s.bill(1, 300, onTeam)
	s.bill(2, 30, monthly)
	s.wantMonth(950)
}

func TestAResetHoldsInEveryWindow(t *testing.T) {
	for _, countedBefore := range []bool{false, true} {
		s := newWindows(t)
		if countedBefore {
			s.bill(0, 20, monthly)
		}
		s.bill(0, 600, onTrial)
		s.must(s.ResetUsage(1, "spend", acmeByName))
		s.Run(time.Second)
		s.bill(1, 50, onTrial)
		s.bill(2, 7, monthly)
		s.wantMonth(57)
		s.bill(0, 3, onTeam)
		s.bill(1, 1, monthly)
		s.wantMonth(61)
		s.must(s.ResetUsage(2, "spend", acmeByName))
		s.wantMonth(0)
	}
}

// Only one node reads the month before the week's counter has ended.
func TestAMonthKeepsTheUsageOfAWeekThatHasEnded(t *testing.T) {
	s := newWindows(t)
	s.bill(0, 600, onTrial)
	s.bill(0, 20, monthly)
	for range 2 {
		s.Run(10 * time.Second)
		s.Skip(9 * oneDay)
	}
	s.Run(10 * time.Second)
	s.wantMonth(620)
	if keys := s.Stats().Keys; keys != 1 {
		t.Errorf("a node has %d keys, want the month's alone", keys)
	}
}

// The week lies in both months.
func TestAResetLeavesTheMonthBefore(t *testing.T) {
	s := newWindows(t)
	s.Skip(20 * oneDay)
	s.bill(0, 600, onTrial)
	s.bill(0, 10, monthly)
	s.Skip(oneDay)
	s.bill(0, 10, monthly)
	s.Skip(oneDay)
	s.bill(0, 5, monthly)
	s.must(s.ResetUsage(1, "spend", acmeByName))
	s.wantBill(acmeByName, "0 from Apr 1 to May 1, 620 before; 100000 left of 100000/month")
}

func TestAChargeOrARefundMayBeTheFirstInItsWindow(t *testing.T) {
	for want, adjust := range map[int]func(*sim.Cluster, int, ...node.Request) error{1100: (*sim.Cluster).Charge, 100: (*sim.Cluster).Refund} {
		s := newWindows(t)
		s.bill(0, 600, onTrial)
		s.must(adjust(s.Cluster, 0, node.Request{Client: "acme", Cost: 500}))
		s.wantMonth(want)
	}
}

func TestAMonthEqualsItsLedgerThroughAnyChangesOfWindow(t *testing.T) {
	t.Parallel()
	type stream struct {
		sim.Outcome
		estimate int64
	}
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		s := newWindows(t)
		var used int64
		var open []stream
		for range 25 {
			number := r.IntN(3)
			switch step := r.IntN(10); {
			case step < 6:
				estimate := 1 + r.Int64N(2000)
				open = append(open, stream{s.bill(number, estimate, []node.Request{monthly, onTrial, onTeam}[r.IntN(3)]), estimate})
				used += estimate
			case step < 9 && len(open) > 0:
				i, cost := r.IntN(len(open)), r.Int64N(2000)
				open[i].FinishWith(node.Cost{Units: cost})
				used += cost - open[i].estimate
				open = slices.Delete(open, i, i+1)
			case used > 0:
				s.must(s.ResetUsage(number, "spend", acmeByName))
				used, open = 0, nil
			}
			s.Run(time.Second)
		}
		s.bill(0, 1, monthly)
		if s.wantMonth(int(used) + 1); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

// Version 1 kept what was inherited as one figure, less refunds and resets. Release 0.2.0 wrote
// these files, for a client that had moved from a week to a month.
func TestUsageThatWasInheritedInVersion1ReadsAsItDid(t *testing.T) {
	for name, want := range map[string]int64{"two_windows_reset": 7, "two_windows_refund": 507} {
		s := newStory(t, sim.Config{Policy: parsed(t, threeWindows), Start: time.Date(2026, 3, 10, 9, 1, 0, 0, time.UTC)})
		snapshot, err := os.ReadFile("../../testdata/snapshots/v1/" + name)
		s.must(err)
		s.must(s.Restart(0, snapshot))
		s.Run(10 * time.Second)
		if used, err := s.Usage(0, "spend", node.Request{Client: "acme"}); err != nil || used != want {
			t.Errorf("%s: %d used, %v; want %d", name, used, err, want)
		}
	}
}
