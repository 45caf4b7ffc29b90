package sim

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

const receiptPolicy = "limits: [{name: tokens, rate: 1000/hour}, {name: jobs, concurrency: 1}]"

var job = node.Request{Client: "acme", Cost: 400}

func (c *tenancy) finish(number int, receipt []byte, units int64) error {
	err := errors.New("no answer came")
	c.FinishReceipt(number, receipt, 0, []node.Cost{{Units: units}}, func(e error) { err = e })
	c.Run(3 * time.Second)
	return err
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
		if err := c.finish(0, altered, 0); !errors.Is(err, node.ErrBadReceipt) && !errors.Is(err, node.ErrReceiptLost) {
			t.Errorf("%x: %v", altered, err)
		}
	}
	c.expectUsed("after altered receipts", 400, 1)
}

func TestAReceiptThatIsNeverFinished(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, receiptPolicy)
	receipt := c.ask(job).Receipt()
	c.Run(node.DefaultReceiptTTL - time.Second)
	c.expectUsed("before it expires", 400, 1)
	c.Run(3 * time.Second)
	if err := c.finish(0, receipt, 0); !errors.Is(err, node.ErrReceiptExpired) || c.mistakes("unfinished_receipt") != 1 {
		t.Errorf("an expired receipt: %v, and %d mistakes", err, c.mistakes("unfinished_receipt"))
	}
	c.expectUsed("after it has", 400, 0)

	receipt = c.ask(job).Receipt()
	c.Run(time.Second)
	c.Crash(c.next % 3)
	if err := c.finish((c.next+1)%3, receipt, 0); !errors.Is(err, node.ErrReceiptLost) {
		t.Errorf("a dead member's receipt: %v", err)
	}
	c.Run(6 * time.Second)
	c.expectUsed("after its member has died", 800, 0)
}
