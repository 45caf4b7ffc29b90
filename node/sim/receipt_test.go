package sim

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const receiptPolicy = "limits: [{name: tokens, rate: 1000/hour}, {name: jobs, concurrency: 1}]"

var job = node.Request{Client: "acme", Cost: 400}

func (c *tenancy) finish(number int, receipt []byte, units int64) error {
	return c.finishStatus(number, receipt, 0, node.Cost{Units: units})
}

func (c *tenancy) finishStatus(number int, receipt []byte, status int, costs ...node.Cost) (err error) {
	ended := false
	c.FinishReceipt(number, receipt, status, costs, func(e error) { err, ended = e, true })
	for !ended {
		c.Run(10 * ms)
	}
	c.Run(time.Second)
	return err
}

// receiptFrom makes a check on one node, and lets no more time pass than that takes.
func (c *tenancy) receiptFrom(number int, req node.Request) (receipt []byte) {
	c.t.Helper()
	ended := false
	c.must(c.Check(number, req, func(o Outcome) { receipt, ended = o.Receipt(), true }))
	for !ended {
		c.Run(ms / 10)
	}
	if receipt == nil {
		c.t.Fatal("the request was refused")
	}
	return receipt
}

// finishAtOnce finishes a receipt on the node that settles it, with no time passing.
func (c *tenancy) finishAtOnce(number int, receipt []byte, units int64) {
	c.t.Helper()
	err := errors.New("the finish has to wait")
	c.FinishReceipt(number, receipt, 0, []node.Cost{{Units: units}}, func(e error) { err = e })
	c.must(err)
}

func (c *tenancy) expectUsed(what string, tokens, jobs int64) {
	c.t.Helper()
	for i := range c.Nodes() {
		for limit, want := range map[string]int64{"tokens": tokens, "jobs": jobs} {
			if used, err := c.Usage(i, limit, job); err == nil && used != want {
				c.t.Errorf("%s: node %d has %d of %s, want %d", what, i, used, limit, want)
			}
		}
	}
}

func TestAnyMemberTakesAReceiptOnce(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, receiptPolicy)
	for number := range 3 {
		c.next = 0
		out := c.ask(job)
		receipt := out.Receipt()
		out.Finish()
		c.Run(time.Second)
		c.expectUsed("before the finish", int64(100*number+400), 1)
		c.must(c.finish(number, receipt, 100))
		c.must(c.finish((number+1)%3, receipt, 0))
		c.expectUsed("after two", int64(100*number+100), 0)
	}
	receipt := c.ask(job).Receipt()
	for number := range 3 {
		c.FinishReceipt(number, receipt, 0, []node.Cost{{Units: 500}}, c.must)
	}
	c.Run(time.Second)
	c.expectUsed("after three at once", 800, 0)
}

func TestAnAlteredReceiptSettlesNothing(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 2}, receiptPolicy)
	receipt := c.ask(job).Receipt()
	wrong := [][]byte{nil, receipt[1:], append(bytes.Clone(receipt), 0)}
	for i := range receipt {
		altered := bytes.Clone(receipt)
		altered[i] ^= 2
		wrong = append(wrong, altered)
	}
	for _, altered := range wrong {
		if err := c.finish(0, altered, 0); !errors.Is(err, node.ErrBadReceipt) {
			t.Errorf("%x: %v", altered, err)
		}
	}
	if got := c.mistakes("uncounted_finish"); got != uint64(len(wrong)) {
		t.Errorf("%d of %d were counted as mistakes", got, len(wrong))
	}
	c.expectUsed("after altered receipts", 400, 1)
}

func TestSlotsLastForTheTTLAndATrueCostForADay(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, "limits: [{name: tokens, rate: 1000/month}, {name: jobs, concurrency: 1}]")
	first := c.ask(job).Receipt()
	c.Run(node.DefaultReceiptTTL - time.Second)
	c.expectUsed("before the TTL", 400, 1)
	c.Run(3 * time.Second)
	c.expectUsed("after it", 400, 0)
	second := c.ask(job).Receipt()
	c.Skip(23 * time.Hour)
	c.must(c.finish(0, first, 100))
	c.expectUsed("after a late finish", 500, 0)
	c.Skip(2 * time.Hour)
	if err := c.finish(0, second, 0); !errors.Is(err, node.ErrReceiptExpired) {
		t.Errorf("after a day: %v", err)
	}
	c.expectUsed("after a day", 500, 0)
	if slots, costs := c.mistakes("unfinished_receipt"), c.mistakes("uncounted_finish"); slots != 2 || costs != 1 {
		t.Errorf("%d unfinished and %d uncounted, want 2 and 1", slots, costs)
	}
}

const billedPolicy = "limits: [{name: tokens, rate: 100000/month, algorithm: fixed-window}]"

var stream = node.Request{Client: "acme", Cost: 100}

// endings are the ways in which node 0 may go.
var endings = map[string]func(c *tenancy){
	"stopped": func(c *tenancy) { c.Stop(0) },
	"killed":  func(c *tenancy) { c.Crash(0) },
	"all restarted": func(c *tenancy) {
		c.Run(time.Second)
		snapshot := c.Snapshot(1)
		for i := range c.Nodes() {
			c.Crash(i)
		}
		for i := range c.Nodes() {
			c.must(c.Restart(i, snapshot))
		}
	},
}

func TestAReceiptOutlivesItsNode(t *testing.T) {
	for name, end := range endings {
		for _, cost := range []int64{30000, 10} {
			c := startTenancy(t, Config{Nodes: 3}, billedPolicy)
			c.receiptFrom(1, stream)
			done := c.receiptFrom(0, stream)
			c.must(c.finish(1, done, 7))
			open := c.receiptFrom(0, stream) // a kill comes before this is synced
			end(c)
			for _, number := range []int{1, 2} {
				c.FinishReceipt(number, open, 0, []node.Cost{{Units: cost}}, c.must)
			}
			c.must(c.finish(1, open, cost))
			c.must(c.finish(2, done, 5000))
			c.expectUsed(name, 107+cost, 0)
		}
	}
}

func TestLoginsInFlightAreGivenBackAfterTheirNodeHasGone(t *testing.T) {
	for name, end := range endings {
		c := startTenancy(t, Config{Nodes: 3}, "limits: [{name: tokens, rate: 5/15m, count_status: [401], ban: 1h}]")
		var receipts [][]byte
		for range 5 {
			receipts = append(receipts, c.receiptFrom(0, node.Request{Client: "acme"}))
		}
		end(c)
		for _, receipt := range receipts {
			c.must(c.finishStatus(1, receipt, 200))
		}
		c.expectAdmitted(name, 5, node.Request{Client: "acme"})
	}
}

// A cost may leave its node before the next sync: to the key's home, or in a later receipt.
func TestARepeatAfterAKillCountsOnce(t *testing.T) {
	for seed := range uint64(20) {
		c := startTenancy(t, Config{Nodes: 4, Seed: seed}, billedPolicy)
		first := c.receiptFrom(0, stream)
		c.Run(time.Second)
		cost := []int64{30000, 500}[seed%2] // past the node's share, and within it
		c.finishAtOnce(0, first, cost)
		c.Run(2 * ms)
		second := c.receiptFrom(0, stream)
		c.Crash(0)
		c.must(c.finish(1, second, 1))
		c.must(c.finish(2, first, cost))
		c.Run(15 * time.Second)
		c.expectUsed(fmt.Sprint("seed ", seed), cost+1, 0)
	}
}

func TestAFrozenNodeDoesNotSettleWhatItsHeirHas(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, billedPolicy)
	receipt := c.receiptFrom(0, stream)
	c.Run(time.Second)
	c.Pause(0)
	c.must(c.finish(1, receipt, 30000)) // its first call waits in the frozen node's buffer
	c.Resume(0)
	c.Run(15 * time.Second)
	c.expectUsed("after it has woken", 30000, 0)
}

func TestANewHeirWaitsForTheMarksOfTheLast(t *testing.T) {
	for seed := range uint64(12) {
		c := startTenancy(t, Config{Nodes: 2, Seed: seed}, billedPolicy)
		var receipts [][]byte
		for range 300 {
			receipts = append(receipts, c.receiptFrom(0, stream))
		}
		c.Stop(0)
		c.Run(5 * time.Second)
		joiner, err := c.Add()
		c.must(err)
		for _, receipt := range receipts {
			for _, number := range []int{1, joiner} {
				c.FinishReceipt(number, receipt, 0, []node.Cost{{Units: 101}}, c.must)
			}
			c.Run(2 * ms)
		}
		c.Run(3 * time.Second)
		c.expectUsed(fmt.Sprint("seed ", seed), 300*101, 0)
	}
}

func TestANodeThatHasHandedOverSettlesNothing(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 2}, billedPolicy)
	var receipts [][]byte
	for range 300 {
		receipts = append(receipts, c.receiptFrom(0, stream))
	}
	c.Stop(0)
	for _, receipt := range receipts {
		c.FinishReceipt(1, receipt, 0, []node.Cost{{Units: 101}}, c.must)
		c.Run(ms / 10)
	}
	c.Run(3 * time.Second)
	c.expectUsed("after the stop", 300*101, 0)
}

func TestATrueCostIsBilledInThePeriodOfItsCharge(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 2}, billedPolicy)
	year, month, _ := c.Now().UTC().Date()
	c.Skip(time.Date(year, month+1, 1, 0, 0, -5, 0, time.UTC).Sub(c.Now()))
	receipt := c.receiptFrom(0, stream)
	c.Run(10 * time.Second)
	c.receiptFrom(0, stream)
	c.must(c.finish(1, receipt, 30000))
	c.expectUsed("in the next month", 100, 0)
}

func TestACostCountsWhereItsLimitIsNotKnown(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 2}, "call_site_limits: true")
	req := node.Request{Client: "acme", Cost: 100, Limits: []string{"tokens"}, Terms: map[string]policy.Terms{"tokens": {Rate: policy.PerHour(1000)}}}
	receipt := c.receiptFrom(0, req)
	c.Stop(0)
	c.must(c.finishStatus(1, receipt, 200, node.Cost{Limit: "tokens", Units: 900}))
	c.expectAdmitted("after the finish", 1, req)
}

func TestABucketDoesNotRefundWhatAResetHasGivenBack(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 2}, "limits: [{name: tokens, rate: 10000/hour, algorithm: token-bucket}]")
	trickle := func() {
		for range 100 {
			c.ask(node.Request{Client: "acme"})
			c.Run(100 * ms)
		}
	}
	first := c.receiptFrom(0, node.Request{Client: "acme", Cost: 5000})
	trickle()
	c.must(c.ResetUsage(1, "tokens", node.Subject{Client: "acme"}))
	c.Run(ms)
	second := c.receiptFrom(0, node.Request{Client: "acme", Cost: 6000})
	trickle()
	for _, step := range []struct {
		receipt []byte
		want    int64
	}{{first, 6070}, {second, 100}} {
		c.must(c.finish(1, step.receipt, 0))
		if used, _ := c.Usage(0, "tokens", job); used > step.want || used < step.want-50 {
			t.Errorf("%d are used, want a little under %d", used, step.want)
		}
	}
}

// The node that resets has yet to hear of the refund, and forgives the whole estimate.
func TestARefundJustBeforeAResetDoesNotComeOffLaterRequests(t *testing.T) {
	for resetter := range 4 {
		c := startTenancy(t, Config{Nodes: 4}, "limits: [{name: tokens, rate: 1000/month, algorithm: fixed-window}]")
		receipt := c.receiptFrom(0, job)
		c.Run(time.Second)
		c.finishAtOnce(0, receipt, 100)
		c.must(c.ResetUsage(resetter, "tokens", node.Subject{Client: job.Client}))
		c.Run(time.Second)
		c.receiptFrom(1, job)
		c.Run(time.Second)
		c.expectUsed(fmt.Sprint("after a reset on node ", resetter), job.Cost, 0)
	}
}
