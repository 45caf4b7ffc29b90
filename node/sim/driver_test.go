package sim

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// These tests do to a replica what only a real driver, or a damaged peer, would.

func wantUsedEverywhere(t *testing.T, c *Cluster, key string, want int64) {
	t.Helper()
	c.Run(time.Second)
	for number := range c.Nodes() {
		if used, err := c.Usage(number, "api", node.Request{Key: key}); c.Running(number) && (err != nil || used != want) {
			t.Errorf("node %d has %d used, want %d: %v", number, used, want, err)
		}
	}
}

func mustCheck(t *testing.T, c *Cluster, number int, key string) *Outcome {
	t.Helper()
	out := new(Outcome)
	if err := c.Check(number, node.Request{Key: key}, func(o Outcome) { *out = o }); err != nil {
		t.Fatal(err)
	}
	return out
}

func TestACancelledCheckLeavesItsRoomToOthers(t *testing.T) {
	c, cancelled := throttleCluster(t, 3, 1, "limits: [{name: api, rate: 1/min}]"), 0
	for i := range 12 {
		key, m := fmt.Sprint(i), c.members[0]
		if mustCheck(t, c, 0, key).Allowed {
			continue // the key is at home there
		}
		c.Run(300 * time.Microsecond) // the grant is on its way
		if !m.engine.Admission.Cancel(m.now(), m.waiting[0].hold) {
			t.Fatal("the check was already decided")
		}
		m.waiting, cancelled = nil, cancelled+1
		next := mustCheck(t, c, 1, key)
		wantUsedEverywhere(t, c, key, 1)
		if !next.Allowed {
			t.Errorf("key %s: the next request got %+v", key, next.Decision)
		}
	}
	if cancelled == 0 {
		t.Error("no check waited")
	}
}

func TestCallsAreAnsweredByThoseWhoCan(t *testing.T) {
	c := throttleCluster(t, 5, 1, "limits: [{name: api, rate: 1/min}]")
	const topic = wire.Topic(99)
	for _, m := range c.members[:2] {
		m.engine.Handle(topic, func(_ int64, body []byte) ([]byte, error) { return fmt.Appendf(nil, "%s %d", body, m.number), nil })
	}
	c.members[2].engine.Handle(topic, func(int64, []byte) ([]byte, error) { return nil, errors.New("busy") })
	c.Crash(4)
	caller := c.members[0]
	call := caller.engine.Call(caller.now(), topic, []byte("hello"), caller.engine.MemberIDs()...)
	c.Run(crashWithin)
	select {
	case <-call.Done():
	default:
		t.Error("the call still waits for a member that is gone")
	}
	var got []string
	for _, r := range caller.engine.EndCall(call) {
		got = append(got, fmt.Sprintf("%s/%v", r.Body, r.Err))
	}
	declined, silent := "/"+gossip.ErrDeclined.Error(), "/"+gossip.ErrNoAnswer.Error()
	if want := []string{"hello 0/<nil>", "hello 1/<nil>", declined, declined, silent}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPacketsAndSnapshotsThatAreCutShortAddNothing(t *testing.T) {
	c := throttleCluster(t, 2, 1, "limits: [{name: api, rate: 10/min}]")
	var sent []packet
	c.tape = &sent
	for i := range 6 {
		mustCheck(t, c, i%2, "k")
	}
	c.Run(time.Second)
	c.tape = nil
	for _, p := range sent {
		for n := range p.msg {
			c.members[p.to].deliver(0, p.msg[:n])
		}
	}
	wantUsedEverywhere(t, c, "k", 6)
	snapshot := c.Snapshot(1)
	for _, n := range []int{1, len(snapshot) / 4, len(snapshot) / 2, len(snapshot) - 1} {
		if c.Restart(1, snapshot[:n]) == nil {
			t.Errorf("%d of %d bytes gave no error", n, len(snapshot))
		}
		wantUsedEverywhere(t, c, "k", 6)
	}
}

func TestAnUnreadablePolicyLeavesTheOldOneUntilItIsReplaced(t *testing.T) {
	c := throttleCluster(t, 2, 1, "limits: [{name: api, rate: 10/min}]")
	for i, damaged := range []string{"no JSON", `{"version":"1","last_file":"1"}` + "\nlimits: []"} {
		m, before := c.members[0], c.PolicyInfo(1).Version
		if err := m.engine.Put(m.now(), "policy", []byte(damaged), 0); err != nil {
			t.Fatal(err)
		}
		c.Run(time.Second)
		if stats := c.members[1].replica.Settings.Stats(); stats.PeerFault == nil || stats.Version != before {
			t.Errorf("got %+v", stats)
		}
		if err := c.SetPolicy(1, policyOf(policy.Limit{Name: "api", Rate: policy.PerMinute(int64(20 + i))}), ""); err != nil {
			t.Fatal(err)
		}
		c.Run(time.Second)
		if stats := m.replica.Settings.Stats(); stats.PeerFault != nil || stats.Version == before {
			t.Errorf("once it is replaced: %+v", stats)
		}
	}
}
