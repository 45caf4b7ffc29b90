package sim_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

const (
	oneDay   = 24 * time.Hour
	billable = `
limits:
  - name: spend
    rate: 1000/month
    algorithm: fixed-window
    plans: {pro: 5000/month, vip: unlimited, trial: 400/day}`
)

var acmeByName = node.Subject{Client: "acme"}

func newBilling(t *testing.T) story {
	return newStory(t, sim.Config{Nodes: 3, Policy: parsed(t, billable), Start: time.Date(2026, 3, 10, 9, 0, 0, 0, time.UTC)})
}

// bill sends a request of acme's, and wants it admitted.
func (s story) bill(number int, cost int64, req node.Request) sim.Outcome {
	s.t.Helper()
	req.Client, req.Cost = "acme", cost
	out := s.check(number, req)
	if !out.Allowed {
		s.t.Fatalf("a cost of %d was refused: %+v", cost, out.Decision)
	}
	s.Run(time.Second)
	return out
}

func (s story) overrideAcme(rate policy.Rate) {
	s.t.Helper()
	_, err := s.SetOverride(0, acmeByName, node.Override{Limit: "spend", Rate: rate}, oneDay)
	s.must(err)
	s.Run(time.Second)
}

// wantBill asks every node, and wants the same figures of LastApplied.
func (s story) wantBill(of node.Subject, want string) {
	s.t.Helper()
	s.Run(time.Second)
	for number := range s.Nodes() {
		u := s.usage(number, "spend", of)
		terms := fmt.Sprintf("%d left of %v", u.Remaining, u.Terms.Rate)
		if u.Limit == node.Unlimited {
			terms = "unlimited"
		}
		got := fmt.Sprintf("%d from %s to %s, %d before; %s", u.Used, u.Start.Format("Jan 2"), u.End.Format("Jan 2"), u.Previous, terms)
		if got != want || len(u.Gaps) > 0 {
			s.t.Errorf("node %d has %q and gaps %v, want %q", number, got, u.Gaps, want)
		}
		if last := u.LastApplied; last.Limit != "" && (last.Used != u.Used || last.Terms != u.Terms) {
			s.t.Errorf("node %d has %+v last applied, beside %q", number, last, got)
		}
	}
}

func TestABudgetCountsUnderAnOverrideWithAnotherWindow(t *testing.T) {
	s := newBilling(t)
	s.bill(0, 300, node.Request{})
	s.overrideAcme(policy.PerDay(500))
	s.bill(1, 200, node.Request{}).FinishWith(node.Cost{Units: 300})
	s.wantBill(acmeByName, "600 from Mar 1 to Apr 1, 0 before; 200 left of 500/day")
	if s.check(2, node.Request{Client: "acme", Cost: 201}).Allowed {
		t.Error("the override is not enforced")
	}
	s.Skip(oneDay)
	s.wantBill(acmeByName, "600 from Mar 1 to Apr 1, 0 before; 400 left of 1000/month")
	s.bill(2, 10, node.Request{})
	s.wantBill(acmeByName, "610 from Mar 1 to Apr 1, 0 before; 390 left of 1000/month")
}

func TestABudgetCountsWhileItIsUnlimited(t *testing.T) {
	anchor := policy.AnchorOn(time.Date(2026, 1, 9, 0, 0, 0, 0, time.UTC))
	for name, req := range map[string]node.Request{
		"override": {Terms: spendTerms(policy.Terms{Anchor: anchor})},
		"plan":     {Terms: spendTerms(policy.Terms{Anchor: anchor}), Plan: "vip"},
		"request":  {Terms: spendTerms(policy.Terms{Anchor: anchor, Rate: rateOf(t, "unlimited")})},
	} {
		t.Run(name, func(t *testing.T) {
			s := newBilling(t)
			s.bill(0, 600, node.Request{})
			if name == "override" {
				s.overrideAcme(rateOf(t, "unlimited"))
			}
			out := s.bill(1, 5000, req)
			if out.Reason != node.ReasonExempt || out.Limit != node.Unlimited {
				t.Errorf("the client was told %+v", out.Decision)
			}
			out.FinishWith(node.Cost{Units: 200})
			req.Client, req.Cost = "acme", 100
			s.must(s.Charge(2, req))
			s.wantBill(acmeByName, "900 from Mar 9 to Apr 9, 0 before; unlimited")
		})
	}
}

func rateOf(t *testing.T, text string) policy.Rate {
	rate, err := policy.ParseRate(text)
	if err != nil {
		t.Fatal(err)
	}
	return rate
}

func spendTerms(t policy.Terms) map[string]policy.Terms { return map[string]policy.Terms{"spend": t} }

func TestAMonthCanBeReadOnceItHasEnded(t *testing.T) {
	s := newBilling(t)
	s.bill(0, 300, node.Request{Plan: "trial"})
	s.wantBill(acmeByName, "300 from Mar 1 to Apr 1, 0 before; 100 left of 400/day")
	s.Skip(oneDay)
	s.bill(1, 2000, node.Request{Plan: "pro"})
	s.Skip(time.Date(2026, 4, 1, 0, 0, 2, 0, time.UTC).Sub(s.Now()))
	s.wantBill(acmeByName, "0 from Apr 1 to May 1, 2300 before; 5000 left of 5000/month")
}

func TestUsageHasTheTermsThatRequestsGet(t *testing.T) {
	s := newBilling(t)
	anchor := policy.AnchorOn(time.Date(2026, 1, 9, 0, 0, 0, 0, time.UTC))
	req := node.Request{Plan: "pro", Terms: spendTerms(policy.Terms{Anchor: anchor})}
	s.bill(0, 300, req)
	s.Skip(23 * oneDay)
	s.bill(1, 50, req)
	s.wantBill(acmeByName, "350 from Mar 9 to Apr 9, 0 before; 4650 left of 5000/month")

	// None of these waits for the client's next request.
	s.must(s.SetPolicy(0, parsed(t, strings.Replace(billable, "5000", "6000", 1)), ""))
	s.wantBill(acmeByName, "350 from Mar 9 to Apr 9, 0 before; 5650 left of 6000/month")
	s.overrideAcme(policy.PerMonth(9000))
	s.wantBill(acmeByName, "350 from Mar 9 to Apr 9, 0 before; 8650 left of 9000/month")
	s.bill(2, 50, req)
	s.Skip(oneDay)
	s.wantBill(acmeByName, "400 from Mar 9 to Apr 9, 0 before; 5600 left of 6000/month")

	// A refusal counts nothing, and still tells every node the terms.
	lowered := node.Request{Client: "acme", Terms: spendTerms(policy.Terms{Anchor: anchor, Rate: policy.PerMonth(400)})}
	if s.check(2, lowered).Allowed {
		t.Error("the lower rate is not enforced")
	}
	s.wantBill(acmeByName, "400 from Mar 9 to Apr 9, 0 before; 0 left of 400/month")
	number, err := s.Add()
	s.must(err)
	s.Run(5 * time.Second)
	s.wantBill(acmeByName, "400 from Mar 9 to Apr 9, 0 before; 0 left of 400/month")

	given := node.Subject{Client: "acme", Terms: spendTerms(policy.Terms{Rate: policy.PerMonth(700)})}
	s.wantBill(given, "400 from Mar 9 to Apr 9, 0 before; 300 left of 700/month")
	s.wantBill(node.Subject{Client: "acme", Plan: "pro"}, "400 from Mar 9 to Apr 9, 0 before; 5600 left of 6000/month")
	for _, bad := range []map[string]policy.Terms{spendTerms(policy.Terms{Concurrency: 3}), {"spent": {Anchor: anchor}}} {
		if _, err := s.UsageOf(number, "", node.Subject{Client: "acme", Terms: bad}); err == nil {
			t.Errorf("%v gave no error", bad)
		}
	}

	s.bill(0, 10, node.Request{Terms: spendTerms(policy.Terms{Rate: policy.PerDay(30)})})
	s.wantBill(acmeByName, "110 from Apr 1 to May 1, 300 before; 20 left of 30/day")
	s.bill(1, 5, node.Request{Terms: spendTerms(policy.Terms{Rate: rateOf(t, "800/2d")})})
	for number := range s.Nodes() {
		if got := s.usage(number, "spend", acmeByName).Limit; got != 800 {
			t.Errorf("node %d has a limit of %d, want the latest budget's", number, got)
		}
	}
}

func TestABudgetIsResetOnlyByName(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: parsed(t, billable+"\n  - {name: api, rate: 1000/min}")})
	s.bill(0, 1000, node.Request{})
	s.check(1, node.Request{Client: "acme"}) // both refuse it
	s.must(s.ResetUsage(2, "", acmeByName))
	s.wantUsed("api", acmeByName, 0)
	s.wantUsed("spend", acmeByName, 1000)
	s.must(s.ResetUsage(2, "spend", acmeByName))
	s.wantUsed("spend", acmeByName, 0)
}

func TestUsageSaysWhatItMayLack(t *testing.T) {
	wantGap := func(s story, number int, cause string) {
		t.Helper()
		if gaps := s.usage(number, "spend", acmeByName).Gaps; len(gaps) == 0 || !strings.Contains(gaps[0].Cause, cause) {
			t.Errorf("node %d has gaps %v, want %q", number, gaps, cause)
		}
	}
	s := newBilling(t)
	s.Partition(0)
	s.Run(time.Minute)
	s.bill(0, 5, node.Request{})
	wantGap(s, 0, "1 of 3 members")
	wantGap(s, 1, "2 of 3 members")
	s.Heal()
	s.Run(time.Minute)
	s.wantBill(acmeByName, "5 from Mar 1 to Apr 1, 0 before; 995 left of 1000/month")

	number, err := s.Add()
	s.must(err)
	wantGap(s, number, "not caught up")

	s = newStory(t, sim.Config{Nodes: 2, MaxKeys: 1000, Policy: parsed(t, billable)})
	for i := range 1200 {
		s.check(i%2, node.Request{Client: fmt.Sprint(i)})
	}
	wantGap(s, 0, "-max-keys")
	s.Skip(63 * oneDay)
	s.wantBill(acmeByName, "0 from Mar 1 to Apr 1, 0 before; 1000 left of 1000/month")
}

func TestACostThatIsSpentCountsForAClientThatIsBlockedOrBanned(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Start: time.Date(2026, 3, 10, 9, 0, 0, 0, time.UTC),
		Policy: parsed(t, billable+"\n  - {name: calls, rate: 1/min, ban: 1h}")})
	s.bill(0, 1, node.Request{})
	if out := s.check(1, node.Request{Client: "acme"}); out.Reason != node.ReasonBanned {
		t.Fatalf("the second call is %v", out.Reason)
	}
	s.must(s.Charge(1, node.Request{Client: "acme", Cost: 300}))
	s.wantBill(acmeByName, "301 from Mar 1 to Apr 1, 0 before; 699 left of 1000/month")

	id, err := s.SetOverride(0, acmeByName, node.Override{Block: true}, oneDay)
	s.must(err)
	s.must(s.Charge(0, node.Request{Client: "acme", Cost: 200}))
	s.must(s.Refund(0, node.Request{Client: "acme", Cost: 50}))
	s.must(s.RemoveOverride(0, id))
	s.wantBill(acmeByName, "451 from Mar 1 to Apr 1, 0 before; 549 left of 1000/month")
}

func TestARefundFindsAChargeThatHasYetToBeSynced(t *testing.T) {
	for refund, left := range map[int64]int{40: 20, 500: 0} {
		for number := range 3 {
			s := newBilling(t)
			s.must(s.Charge(0, node.Request{Client: "acme", Cost: 60}))
			s.must(s.Refund(number, node.Request{Client: "acme", Cost: refund}))
			s.bill(number, 7, node.Request{})
			s.wantBill(acmeByName, fmt.Sprintf("%d from Mar 1 to Apr 1, 0 before; %d left of 1000/month", left+7, 993-left))
		}
	}
}

func TestTwoRefundsDoNotBothTakeAChargeThatHasYetToBeSynced(t *testing.T) {
	s := newBilling(t)
	req := node.Request{Client: "acme", Cost: 60}
	s.must(errors.Join(s.Charge(0, req), s.Refund(1, req), s.Refund(1, req)))
	s.Run(time.Second)
	s.bill(2, 100, node.Request{})
	s.wantBill(acmeByName, "100 from Mar 1 to Apr 1, 0 before; 900 left of 1000/month")
}
