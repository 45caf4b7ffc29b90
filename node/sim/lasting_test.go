package sim

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
)

func TestOnlyBudgetsLastInADatabase(t *testing.T) {
	const text = "limits: [{name: api, rate: 1000/hour}, {name: spend, rate: 9000/month}]"
	before, after := throttleCluster(t, 1, 1, text), throttleCluster(t, 3, 2, text)
	spendAs(t, before, 0, "acme", 70)
	var saved bytes.Buffer
	writer, reader := before.members[0], after.members[0]
	if err := writer.engine.WriteLasting(writer.now(), &saved); err != nil {
		t.Fatal(err)
	}
	after.Run(time.Minute)
	if _, err := reader.engine.ReadLasting(reader.now(), bytes.NewReader(saved.Bytes()[:saved.Len()-1]), true); err == nil {
		t.Error("a state that is cut short gave no error")
	}
	if _, err := reader.engine.ReadLasting(reader.now(), &saved, true); err != nil {
		t.Fatal(err)
	}
	after.Run(5 * time.Second)
	for number := range after.Nodes() {
		for limit, want := range map[string]int64{"api": 0, "spend": 70} {
			if used, err := after.Usage(number, limit, node.Request{Client: "acme"}); err != nil || used != want {
				t.Errorf("node %d has %d of %s used, want %d: %v", number, used, limit, want, err)
			}
		}
	}
}

// startAgain starts the first node a minute later, from the snapshot that it would write now.
func startAgain(t *testing.T, c *Cluster) *member {
	t.Helper()
	snapshot := c.Snapshot(0)
	c.Run(time.Minute)
	if err := c.Restart(0, snapshot); err != nil {
		t.Fatal(err)
	}
	m := c.members[0]
	if err := m.engine.NoteStart(m.now()); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAKilledClusterKnowsWhatItMayLack(t *testing.T) {
	for _, stopped := range []bool{false, true} {
		c := throttleCluster(t, 1, 1, "limits: [{name: spend, rate: 9000/month}]")
		spendAs(t, c, 0, "acme", 70)
		if stopped {
			c.members[0].engine.NoteStop()
		}
		m := startAgain(t, c)
		c.Run(time.Second)
		if gaps := m.replica.Gaps(m.now()); (len(gaps) == 0) != stopped {
			t.Errorf("stopped %v: gaps are %v", stopped, gaps)
		}
	}
}

// The other member may have counted alone before it died.
func TestAStopIsNotFinalWhileAMemberIsMissing(t *testing.T) {
	for _, killed := range []bool{false, true} {
		c := throttleCluster(t, 2, 1, "limits: [{name: spend, rate: 9000/month}]")
		if killed {
			c.Crash(1)
		} else {
			c.Stop(1)
		}
		c.Run(time.Minute)
		c.members[0].engine.NoteStop()
		m := startAgain(t, c)
		if gaps := m.replica.Gaps(m.now()); (len(gaps) > 0) != killed {
			t.Errorf("killed %v: gaps are %v", killed, gaps)
		}
	}
}

func TestNothingLowersABudgetWhileTheDatabaseIsUnread(t *testing.T) {
	const text = "limits: [{name: api, rate: 1000/hour}, {name: spend, rate: 9000/month}]"
	receipt := startTenancy(t, Config{Seed: 1}, text).receiptFrom(0, job)
	c := startTenancy(t, Config{equip: func(_ *member, cfg *replica.Config) { cfg.Unread = func() bool { return true } }}, text)
	for limit, want := range map[string]error{"api": nil, "spend": node.ErrStateUnread} {
		if err := c.Refund(0, node.Request{Client: "acme", Limits: []string{limit}}); !errors.Is(err, want) {
			t.Errorf("a refund of %s gives %v, want %v", limit, err, want)
		}
		if err := c.members[0].replica.MayReset(limit); !errors.Is(err, want) {
			t.Errorf("a reset of %s gives %v, want %v", limit, err, want)
		}
	}
	if err := c.finish(0, receipt, 100); !errors.Is(err, node.ErrReceiptLost) {
		t.Errorf("a receipt from before the start gives %v, want to be told to try again", err)
	}
}
