package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const budgetPolicy = "limits: [{name: spend, rate: 1000/month, algorithm: fixed-window, anchor: 2025-06-09, notify_at: [80%, 100%]}]"

type budget struct {
	*tenancy
	heard   []node.Notice
	onHeard func(number int)
	// answer, if set, is the receiver's. Taken counts what it has taken, by ID.
	answer func(node.Notice) (time.Duration, error)
	taken  map[string]int
}

func (b *budget) send(n node.Notice) (pause time.Duration, err error) {
	if b.answer != nil {
		pause, err = b.answer(n)
	}
	if err == nil {
		b.taken[n.ID]++
	}
	return pause, err
}

func (b *budget) Notice(number int, n node.Notice) {
	b.heard = append(b.heard, n)
	b.onHeard(number)
}

// announce gives the application a notice, after the replica's own step as in a node.
func (b *budget) announce(m *member, a *ops.Announcement) {
	m.after(0, func() {
		if !a.Retry {
			b.Notice(m.number, a.Notice)
		}
		pause, err := b.send(a.Notice)
		m.do(func() { a.Attempted(m.now(), pause, err) })
	})
}

func startBudget(t *testing.T, cfg Config, text string) *budget {
	t.Helper()
	b := &budget{onHeard: func(int) {}, taken: map[string]int{}}
	cfg.equip = func(m *member, own *replica.Config) {
		own.Announce = func(a *ops.Announcement) { b.announce(m, a) }
	}
	b.tenancy = startTenancy(t, cfg, text)
	return b
}

func (b *budget) spend(requests int, cost int64) {
	for range requests {
		b.ask(node.Request{Client: "acme", Cost: cost}).Finish()
	}
}

func (b *budget) expectHeard(what string, want ...int) {
	b.t.Helper()
	var got []int
	for _, n := range b.heard {
		got = append(got, n.Percent)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		b.t.Errorf("%s: heard %v, want %v", what, got, want)
	}
}

func TestEachMarkFiresOnce(t *testing.T) {
	for _, s := range []setting{nearLinks, realZones} {
		for seed := range measuredSeeds() {
			what := fmt.Sprint(s.name, ", seed ", seed)
			b := startBudget(t, Config{Nodes: 20, Seed: seed, Network: s.network}, budgetPolicy)
			b.spend(79, 10)
			b.Run(3 * time.Second)
			b.expectHeard(what)
			b.spend(60, 10)
			b.Run(12 * time.Second)
			b.spend(20, 10)
			b.Run(3 * time.Second)
			b.expectHeard(what, 80, 100)
			for _, n := range b.heard {
				// A refusal with 1% left counts as 100%.
				if n.Client != "acme" || n.Amount != 1000 || n.Used < min(990, int64(10*n.Percent)) || n.WindowStart != time.Date(2025, 12, 9, 0, 0, 0, 0, time.UTC) {
					t.Errorf("%s: %+v", what, n)
				}
			}
		}
	}
}

func TestAMarkFiresThoughANodeIsKilled(t *testing.T) {
	for _, victim := range []string{"the one that crosses", "the one that announces"} {
		for seed := range measuredSeeds() {
			b := startBudget(t, Config{Nodes: 20, Seed: seed, Network: realZones.network}, budgetPolicy)
			killed := map[int]bool{}
			if victim == "the one that announces" {
				b.onHeard = func(number int) {
					if percent := b.heard[len(b.heard)-1].Percent; !killed[percent] {
						killed[percent] = true
						b.Crash(number)
					}
				}
			}
			for _, requests := range []int{80, 20} {
				b.spend(requests-1, 10)
				b.Run(300 * time.Millisecond)
				b.spend(1, 10)
				if victim == "the one that crosses" {
					b.Crash(b.next % 20)
					b.spend(1, 10) // in case its charge has died with it
				}
				b.Run(20 * time.Second)
			}
			ids, count := map[int]string{}, map[int]int{}
			for _, n := range b.heard {
				if id, seen := ids[n.Percent]; seen && id != n.ID {
					t.Errorf("%s, seed %d: %d%% has two IDs", victim, seed, n.Percent)
				}
				ids[n.Percent] = n.ID
				count[n.Percent]++
			}
			// A notice whose node died in the call must come again.
			if least := 1 + len(killed)/2; count[80] < least || count[100] < least || ids[80] == ids[100] {
				t.Errorf("%s, seed %d: heard %v", victim, seed, count)
			}
		}
	}
}

func TestMarksThatNoCheckSees(t *testing.T) {
	b := startBudget(t, Config{Nodes: 4}, budgetPolicy)
	var outs []Outcome
	for range 4 {
		outs = append(outs, b.ask(node.Request{Client: "acme"}))
	}
	b.Run(5 * time.Second)
	for _, out := range outs {
		out.FinishWith(node.Cost{Units: 210})
	}
	b.Run(5 * time.Second)
	b.expectHeard("costs that are settled at once", 80)
	b.must(b.Charge(0, node.Request{Client: "acme", Cost: 155}))
	b.Run(5 * time.Second)
	b.spend(1, 10)
	b.Run(5 * time.Second)
	b.expectHeard("a refusal with next to nothing left", 80, 100)
	b.Skip(9 * 24 * time.Hour)
	b.must(b.Charge(0, node.Request{Client: "acme", Cost: 800}))
	b.Run(5 * time.Second)
	b.expectHeard("the next month", 80, 80, 100)
	if b.heard[0].ID == b.heard[2].ID {
		t.Error("two months share an ID")
	}
}

func TestASlidingWindowsMarkIsQuietForAWindow(t *testing.T) {
	b := startBudget(t, Config{Nodes: 3}, "limits: [{name: api, rate: 10/10m, notify_at: [50%]}]")
	for range 4 {
		b.spend(5, 1)
		b.Skip(2 * time.Minute)
	}
	b.expectHeard("within a window", 50)
	b.Skip(20 * time.Minute)
	b.spend(5, 1)
	b.Run(5 * time.Second)
	b.expectHeard("later", 50, 50)
}

func TestAMarkWithNoOneToTellIsCounted(t *testing.T) {
	c := startTenancy(t, Config{}, budgetPolicy)
	if c.must(c.Charge(0, node.Request{Cost: 900})); c.mistakes("unheard_notice") != 1 {
		t.Errorf("mistakes: %v", c.Mistakes(0))
	}
}

func TestARaiseFiresNoMarkOfTheOldAmount(t *testing.T) {
	for _, raised := range []policy.Rate{policy.PerMonth(10_000), policy.Per(10_000, 7*24*time.Hour)} {
		for _, pause := range []time.Duration{0, time.Second} {
			for seed := range uint64(10) {
				what := fmt.Sprint(raised, " after ", pause, ", seed ", seed)
				b := startBudget(t, Config{Nodes: 10, Seed: seed, Network: realZones.network}, budgetPolicy)
				b.Run(time.Duration(seed) * 100 * time.Millisecond) // so that the raise falls anywhere between ticks
				inFlight := b.ask(node.Request{Client: "acme", Cost: 10})
				b.spend(78, 10)
				b.Run(pause)
				req := node.Request{Client: "acme", Cost: 500, Terms: map[string]policy.Terms{"spend": {Rate: raised}}}
				b.ask(req).Finish()
				b.Run(5 * time.Second)
				b.expectHeard(what)
				inFlight.FinishWith(node.Cost{Units: 7000})
				if pause == 0 { // the settling node may not have the new terms, so the next request finds the mark
					b.Run(time.Second)
					b.ask(req).Finish()
				}
				b.Run(5 * time.Second)
				b.expectHeard(what+", and a cost from before the raise", 80)
				for _, n := range b.heard {
					if n.Amount != 10_000 {
						t.Errorf("%s: %+v", what, n)
					}
				}
			}
		}
	}
}

func TestEstimatesInFlightCrossNoMark(t *testing.T) {
	for seed := range measuredSeeds() {
		b := startBudget(t, Config{Nodes: 5, Seed: seed, Network: realZones.network}, budgetPolicy)
		var streams []Outcome
		for range 9 {
			streams = append(streams, b.ask(node.Request{Client: "acme", Cost: 100}))
		}
		b.Run(time.Minute)
		for _, out := range streams {
			out.FinishWith(node.Cost{Units: 5})
			b.Run(300 * time.Millisecond)
		}
		b.spend(75, 10)
		b.Run(5 * time.Second)
		b.expectHeard("at 79.5%")
		b.spend(1, 5)
		b.Run(3 * time.Second)
		b.expectHeard("at a settled 80%", 80)
	}
}

func TestAnEstimateThatIsNeverFinishedSettles(t *testing.T) {
	for text, within := range map[string]time.Duration{
		budgetPolicy: 12 * time.Minute,
		"limits: [{name: spend, rate: 1000/min, notify_at: [80%]}]": 10 * time.Second,
	} {
		b := startBudget(t, Config{Nodes: 2}, text)
		b.ask(node.Request{Client: "acme", Cost: 900})
		b.Run(within)
		b.expectHeard(text, 80)
	}
}

func TestTheFirstRefusalIsTheLastMark(t *testing.T) {
	b := startBudget(t, Config{Nodes: 3}, budgetPolicy)
	b.ask(node.Request{Client: "acme", Cost: 1001})
	b.Run(3 * time.Second)
	b.expectHeard("a cost that could never fit")
	for allowed := true; allowed; {
		out := b.ask(node.Request{Client: "acme", Cost: 40})
		out.FinishWith(node.Cost{Units: 7})
		b.Run(200 * time.Millisecond)
		allowed = out.Allowed
	}
	b.Run(3 * time.Second)
	b.expectHeard("shut out at 966", 80, 100)
}

func TestAResetArmsTheMarksAgain(t *testing.T) {
	for _, text := range []string{budgetPolicy, "limits: [{name: spend, rate: 1000/day, notify_at: [80%, 100%]}]"} {
		b := startBudget(t, Config{Nodes: 3}, text)
		b.spend(101, 10)
		b.Run(3 * time.Second)
		b.must(b.ResetUsage(1, "spend", node.Subject{Client: "acme"}))
		b.Run(3 * time.Second)
		b.expectHeard("after the reset", 80, 100)
		b.spend(101, 10)
		b.Run(3 * time.Second)
		if b.expectHeard("spent again", 80, 80, 100, 100); len(b.taken) != 4 {
			t.Errorf("the IDs are %v", b.taken)
		}
	}
}

var errDown = errors.New("the receiver is down")

// crowd takes some clients past 80%.
func (b *budget) crowd(prefix string, clients int) {
	for i := range clients {
		b.must(b.Charge(i%b.Nodes(), node.Request{Client: fmt.Sprint(prefix, i), Cost: 800}))
	}
}

func TestANoticeOutlivesEveryNode(t *testing.T) {
	for name, replace := range map[string]func(b *budget){
		"kills in turn": func(b *budget) {
			for number := range 3 {
				b.Crash(number)
				b.must(b.Restart(number, nil))
				b.Run(15 * time.Second)
			}
		},
		"a stop of all": func(b *budget) {
			snapshot := b.Snapshot(1)
			for number := range 3 {
				b.Crash(number)
			}
			b.Run(time.Minute)
			b.must(b.Restart(0, snapshot))
		},
	} {
		b := startBudget(t, Config{Nodes: 3}, budgetPolicy)
		b.answer = func(node.Notice) (time.Duration, error) { return 0, errDown }
		b.crowd("client-", 50)
		b.Run(3 * time.Second)
		stale := b.Snapshot(0)
		replace(b)
		b.answer = nil
		b.Run(time.Minute)
		_, err := b.AddWith(Launch{Snapshot: stale})
		b.must(err)
		b.Run(time.Minute)
		if len(b.taken) != 50 || slices.Max(slices.Collect(maps.Values(b.taken))) != 1 {
			t.Errorf("%s: %d were taken: %v", name, len(b.taken), b.taken)
		}
	}
}

func TestANodeThatLeavesHandsOverItsNotices(t *testing.T) {
	lossy := realZones.network
	lossy.Loss = 0.05
	for seed := range uint64(5) {
		b := startBudget(t, Config{Nodes: 2, Seed: seed, Network: lossy}, budgetPolicy)
		for i := range 50 {
			b.must(b.Check(0, node.Request{Client: fmt.Sprint(i), Cost: 800}, func(out Outcome) { out.Finish() }))
		}
		b.Run(200 * time.Millisecond) // the marks are still in doubt
		b.Stop(0)
		if b.Run(10 * time.Second); len(b.taken) != 50 {
			t.Errorf("seed %d: %d of 50 were taken", seed, len(b.taken))
		}
	}
}

func TestMoreFailingNoticesThanAreSharedDelayNoOther(t *testing.T) {
	b := startBudget(t, Config{Nodes: 2}, budgetPolicy)
	b.answer = func(n node.Notice) (time.Duration, error) {
		if strings.HasPrefix(n.Client, "failing") {
			return time.Minute, errDown
		}
		return 0, nil
	}
	b.crowd("failing-", 2500)
	b.Run(3 * time.Second)
	b.crowd("well-", 50)
	if b.Run(3 * time.Second); len(b.taken) != 50 || b.mistakes("unheard_notice") == 0 {
		t.Errorf("%d were taken, with mistakes %v", len(b.taken), b.Mistakes(0))
	}
	b.answer = nil
	if b.Run(time.Minute); len(b.taken) != 2550 {
		t.Errorf("%d were taken in the end", len(b.taken))
	}
}

func TestAPauseIsKeptByTheMemberThatTakesOver(t *testing.T) {
	b := startBudget(t, Config{Nodes: 3}, budgetPolicy)
	b.answer = func(node.Notice) (time.Duration, error) {
		b.answer = nil
		return 2 * time.Minute, errDown
	}
	b.onHeard = func(number int) {
		b.After(time.Second, func() { b.Crash(number) })
	}
	b.crowd("client-", 1)
	if b.Run(2 * time.Minute); len(b.heard) != 1 || len(b.taken) != 0 {
		t.Errorf("within the pause: heard %v, taken %v", b.heard, b.taken)
	}
	if b.Run(20 * time.Second); len(b.taken) != 1 {
		t.Errorf("after the pause: taken %v", b.taken)
	}
}

func TestAnEstimateIsSettledByAnyMember(t *testing.T) {
	b := startBudget(t, Config{Nodes: 3}, budgetPolicy)
	receipt := b.ask(node.Request{Client: "acme", Cost: 900}).Receipt()
	b.Stop(b.next % 3)
	b.Run(10 * time.Second)
	b.expectHeard("in flight")
	b.FinishReceipt((b.next+1)%3, receipt, 0, nil, b.must)
	b.Run(5 * time.Second)
	b.expectHeard("finished at its estimate", 80)
}
