package sim

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

// Each test here shows one rule of admission under several limits, and fails without it.

// The first asker is granted the last room under one limit, and gives it back when another
// limit refuses.
func TestRoomThatIsOnlyGrantedRefusesNobody(t *testing.T) {
	s := newStage(t, Config{Network: links(trip), SyncInterval: time.Second},
		"limits: [{name: wide, rate: 10/min}, {name: narrow, rate: 5/min}]")
	twin, err := newTwin(s.Cluster)
	s.must(err)
	narrowHome, err := twin.home("narrow", s.request.Key)
	s.must(err)
	askers := slices.DeleteFunc(s.askers, func(number int) bool { return number == narrowHome })

	s.await(s.send(s.home, 5), s.sendAs(narrowHome, node.Request{Key: s.request.Key, Limits: []string{"narrow"}, Cost: 5}))
	first := s.sendAs(askers[0], node.Request{Key: s.request.Key, Limits: []string{"wide", "narrow"}, Cost: 5})
	s.Run(ms)
	second := s.send(askers[1], 5)
	s.want("under both limits", first, limited, trip, trip)
	s.want("under the wide one", second, allowed, trip+1, 2*trip)
}

func TestSeveralLimitsAreAskedTogetherAndChargedAllOrNone(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)},
		"limits: [{name: a, rate: 7/min}, {name: b, rate: 3/min}, {name: c, concurrency: 5}]")
	s.request.Limits = []string{"a", "b", "c"}
	s.want("one request", s.send(s.askers[0], 1), allowed, trip, trip)
	s.wantAdmitted("one on each of four nodes", s.burst(4), 2, 2)
	s.Run(time.Second)
	for _, limit := range s.request.Limits {
		if used, err := s.Usage(s.askers[1], limit, s.request); used != 3 {
			t.Errorf("%d of %s used, want 3: %v", used, limit, err)
		}
	}
}

func TestACheckThatIsStuckYieldsItsOtherGrants(t *testing.T) {
	for seed := range uint64(4) {
		s := newStage(t, Config{Seed: seed, Network: links(ms)}, "limits: [{name: a, rate: 1/min}, {name: b, rate: 1/min}, {name: c, rate: 1/min}]")
		s.request.Limits = []string{"a", "b", "c"}
		s.wantAdmitted("one on each node, and so on each home", s.burst(6), 1, 1)
	}
}

func TestChecksThatAnotherLimitWillRefuseKeepNobodyOut(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: wide, rate: 10/min}, {name: narrow, rate: 5/min}]")
	for _, number := range s.askers {
		s.Run(2 * time.Minute)
		for range 20 {
			s.sendAs(number, node.Request{Key: s.request.Key, Limits: []string{"wide", "narrow"}})
		}
		s.want("under the wide limit alone", s.send(number, 1), allowed, 0, aloneAfter)
	}
}

// The two homes grant to different nodes first, and there is time to yield only once.
func TestABurstUnderTwoLimitsGetsThemOnSlowLinks(t *testing.T) {
	s := newStage(t, Config{Network: links(60 * ms)}, "limits: [{name: a, rate: 5/min}, {name: b, rate: 5/min}]")
	s.Run(10 * time.Second)
	s.request.Limits = []string{"a", "b"}
	for key := range 8 {
		s.request.Key = strconv.Itoa(key)
		s.wantAdmitted("a burst", s.burst(50), 5, 5)
	}
}
