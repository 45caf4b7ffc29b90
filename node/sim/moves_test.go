package sim

import (
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Each test here shows one rule of admission for when a key's home or its terms change, and
// fails without it.

func TestANewHomeRenewsNoShareBeforeItsRollCall(t *testing.T) {
	s := newQuietStage(t, trip, "limits: [{name: api, rate: 1000/min}]")
	s.await(s.send(s.askers[0], 800))
	s.Stop(s.home)
	s.Run(trip)
	s.wantAdmitted("a burst at the new home", s.burst(500, s.line[1]), 200, 200)
}

// The next in line hears of the leave after the member that asks it.
func TestAMemberThatHasYetToHearOfALeaveAllowsNothing(t *testing.T) {
	s := newQuietStage(t, ms, "limits: [{name: api, rate: 1000/min}]")
	s.await(s.send(s.askers[0], 800))
	s.Run(trip)
	s.BreakLink(s.home, s.line[1])
	s.Stop(s.home)
	s.After(100*ms, s.Heal)
	var trickle []*sent
	for range 400 {
		s.Run(ms / 5)
		trickle = append(trickle, s.send(s.askers[1], 1))
	}
	s.wantAdmitted("a trickle after the leave", trickle, 200, 200)
}

// The asker alone has dropped the home from its members.
func TestAMemberThatKeepsAskingIsServedInTheEnd(t *testing.T) {
	s := newStage(t, Config{Network: links(ms)}, "limits: [{name: login, rate: 5/min}]")
	s.members[s.askers[0]].engine.Gone(s.members[s.home].id)
	s.want("one request", s.send(s.askers[0], 1), allowed, silentAfter, aloneAfter-50*ms)
}

// The roll call leaves no time to ask again, and a check that has not been outbid is admitted at its deadline.
func TestAHomeSaysAtOnceThatOthersHaveTheRoom(t *testing.T) {
	s := newQuietStage(t, 100*ms, "limits: [{name: login, rate: 5/min}]")
	s.Stop(s.home)
	s.Run(time.Second)
	s.wantAdmitted("the limit on each of three nodes", s.burst(15, s.askers...), 5, 5)
}

func TestAGrantThatIsNeverUsedLapses(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: login, rate: 1/min}]")
	s.send(s.askers[0], 1)
	s.Run(trip / 4)
	s.Crash(s.askers[0])
	s.want("the next", s.send(s.askers[1], 1), allowed, silentAfter, aloneAfter)
}

// Each peer hears of the new member at a time of its own, and sends batches until then.
func TestANewMemberIsReadyOnlyWithTheBatchesThatItMissed(t *testing.T) {
	for seed := range uint64(10) {
		s := newStage(t, Config{Seed: seed, Network: links(ms)}, "limits: [{name: api, rate: 1000000/min}]")
		added, err := s.Add()
		s.must(err)
		var rounds int64
		for ; !s.Ready(added); rounds++ {
			s.burst(6)
			s.Run(ms)
		}
		synced := 6 * (rounds - int64(s.cfg.SyncInterval/ms) - 1)
		if used, err := s.Usage(added, "api", s.request); err != nil || used < synced {
			t.Errorf("seed %d: it is ready with %d of the %d that have been synced, %v", seed, used, synced, err)
		}
	}
}

// The check waits for a refund, and meanwhile a sync brings the terms that the client had before.
func TestACheckIsGrantedOnlyUnderItsOwnTerms(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 100/min}]")
	for key := range 20 {
		s.request.Key = strconv.Itoa(key)
		before := s.request
		before.Terms = map[string]policy.Terms{"api": {Rate: policy.PerMinute(10_000)}}
		before.Cost = 600
		estimate := s.sendAs(s.askers[0], before)
		s.await(estimate)
		estimate.FinishWith(node.Cost{Limit: "api", Units: 500})
		s.Run(time.Second + 10*ms)

		before.Cost = 1
		s.await(s.sendAs(s.askers[0], before))
		s.want("past the lower limit", s.send(s.askers[1], 1), limited, 0, aloneAfter)
	}
}

// The second home allows nothing until after the deadline, and has not heard of the holder.
func TestACheckThatWasOutbidIsNotAdmittedAloneAtAnotherHome(t *testing.T) {
	s := newQuietStage(t, 3*trip, "limits: [{name: slots, concurrency: 1}]")
	s.await(s.send(s.home, 1))
	s.After(150*ms, func() { s.members[s.askers[0]].engine.Gone(s.members[s.home].id) })
	s.want("a second", s.send(s.askers[0], 1), limited, aloneAfter, aloneAfter)
}
