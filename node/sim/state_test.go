package sim_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// admitted sends requests one by one to the nodes given, in turn.
func (s story) admitted(requests int, req node.Request, numbers ...int) (n int) {
	s.t.Helper()
	for i := range requests {
		if s.check(numbers[i%len(numbers)], req).Allowed {
			n++
		}
	}
	return n
}

func TestALateRefundReachesABusyBucket(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: parsed(t, "limits: [{name: api, rate: 100000/hour, algorithm: token-bucket}]")})
	long := s.check(0, node.Request{Key: "k", Cost: 50_000})
	for i := range 80 {
		s.check(i%3, node.Request{Key: "k"})
		s.Run(95 * time.Millisecond)
	}
	long.FinishWith(node.Cost{Units: 10})
	s.Run(250 * time.Millisecond)
	for number := range 3 {
		if used := s.usage(number, "api", node.Subject{Key: "k"}).Used; !long.Allowed || used > 90 {
			t.Errorf("node %d has %d used, want at most 90", number, used)
		}
	}
}

func TestABucketIsForgivenEverywhereAfterARefusalUnderALowerRate(t *testing.T) {
	const text = "limits: [{name: api, rate: 10/min, algorithm: token-bucket, plans: {pro: 1000/min}}]"
	reset := func(number int) func(story, sim.Outcome) {
		return func(s story, _ sim.Outcome) { s.must(s.ResetUsage(number, "api", node.Subject{Key: "k"})) }
	}
	refund := func(_ story, long sim.Outcome) { long.FinishWith(node.Cost{Units: 0}) }
	for name, c := range map[string]struct {
		after   time.Duration
		forgive func(story, sim.Outcome)
	}{
		"a reset at once":     {0, reset(0)},
		"a reset much later":  {90 * time.Second, reset(1)},
		"a refund soon":       {300 * time.Millisecond, refund},
		"a refund much later": {20 * time.Second, refund},
	} {
		s := newStory(t, sim.Config{Nodes: 3, Policy: parsed(t, text)})
		long := s.check(1, node.Request{Key: "k", Plan: "pro", Cost: 500})
		s.Run(time.Second)
		if s.check(0, node.Request{Key: "k"}).Allowed {
			t.Fatal("the lower rate admitted a request")
		}
		s.Run(c.after)
		c.forgive(s, long)
		s.Run(time.Second)
		for number := range 3 {
			// At the higher rate a sync's lag is worth a few units.
			if used := s.usage(number, "api", node.Subject{Key: "k"}).Used; used > 4 {
				t.Errorf("%s: node %d has %d used", name, number, used)
			}
		}
	}
}

func TestAReplacedNodeIsNoPartitionAfterAScaleDown(t *testing.T) {
	for _, mode := range []policy.OnPartition{policy.PartitionShare, policy.PartitionDeny} {
		for _, size := range []int{8, 0} {
			s := newStory(t, sim.Config{Nodes: 8, ClusterSize: size, OnPartition: mode, Policy: perMinute(100)})
			for number := 4; number < 8; number++ {
				s.Stop(number)
				s.Run(time.Second)
			}
			live := []int{0, 1, 2, 3}
			for i := range 3 {
				s.Crash(live[i])
				live[i] = s.start(nil)
				s.Run(15 * time.Second)
				if got := s.admitted(100, node.Request{Key: fmt.Sprint(i)}, live...); got != 100 {
					t.Errorf("%v, size %d, replacement %d: %d of 100 passed", mode, size, i+1, got)
				}
			}
		}
	}
}

func TestTheClusterSizeIsLearned(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, OnPartition: policy.PartitionShare, Policy: perMinute(100)})
	if got := s.admitted(100, node.Request{Key: "whole"}, 0, 1, 2); got != 100 {
		t.Errorf("%d of 100 passed", got)
	}
	s.start(nil)
	s.Partition(0)
	s.Run(25 * time.Second)
	req := node.Request{Key: "split"}
	if one, three := s.admitted(100, req, 0), s.admitted(100, req, 1, 2, 3); one != 25 || three < 75 || three > 85 {
		t.Errorf("the sides got %d and %d, want a quarter and three quarters", one, three)
	}
}

func TestChargesSoonAfterAResetStand(t *testing.T) {
	for _, algorithm := range []string{"sliding-window", "sliding-log", "fixed-window", "token-bucket"} {
		for _, peerIsDead := range []bool{false, true} {
			s := newStory(t, sim.Config{Nodes: 4, Policy: parsed(t, "limits: [{name: api, rate: 100/hour, algorithm: "+algorithm+"}]")})
			req, who := node.Request{Key: "k"}, node.Subject{Key: "k"}
			if peerIsDead {
				s.Crash(3) // the reset waits for it in vain
			}
			s.admitted(30, req, 0, 1, 2)
			s.must(s.ResetUsage(0, "api", who))
			s.Run(50 * time.Millisecond)
			s.admitted(3, req, 0, 1, 2)
			s.Run(time.Second)
			for number := range 3 {
				if used := s.usage(number, "api", who).Used; used != 3 {
					t.Errorf("%s, dead peer %v: node %d has %d used, want 3", algorithm, peerIsDead, number, used)
				}
			}
		}
	}
}

func TestRefusedMadeUpTokensLeaveNoKeys(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: parsed(t, "limits: [{name: byip, by: ip, rate: 100/min}, {name: bytoken, by: token, rate: 10/min}]")})
	var passed, most int64
	for i := range 10_000 {
		s.must(s.Check(i%3, node.Request{Addr: netip.MustParseAddr("192.0.2.1"), Token: fmt.Sprint("made-up-", i)}, func(o sim.Outcome) {
			if o.Allowed {
				passed++
			}
		}))
		s.Run(200 * time.Microsecond)
		if i%100 == 0 {
			most = max(most, s.Stats().Keys)
		}
	}
	if passed < 100 || passed > 110 || most < passed || most > 120 {
		t.Errorf("%d passed, and a table had %d keys; want about 100 of each", passed, most)
	}
}
