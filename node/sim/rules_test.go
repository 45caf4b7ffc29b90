package sim

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

// Each test here shows one rule of admission, and fails without it.

const (
	allowed     = node.ReasonAllowed
	limited     = node.ReasonLimited
	unconfirmed = node.ReasonUnconfirmed

	// trip is a round trip that is well past promptWithin.
	trip = 10 * ms
)

func TestAShareIsSpentWithoutAsking(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 1000/min}]")
	s.want("within the share", s.send(s.askers[0], 20), allowed, 0, 0)
	s.want("past the share", s.send(s.askers[1], 21), allowed, promptWithin, trip)
}

func TestAShareShrinksWithTheRoom(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 1000/min}]")
	s.await(s.send(s.home, 950))
	s.Run(time.Second)
	s.want("a whole share of a key that is nearly spent", s.send(s.askers[0], 20), allowed, promptWithin, 2*trip)
}

func TestAHalfSpentShareIsRenewed(t *testing.T) {
	s := newStage(t, Config{Network: links(ms)}, "limits: [{name: api, rate: 1000/min}]")
	for range 200 {
		s.want("a steady client", s.send(s.askers[0], 1), allowed, 0, 0)
		s.Run(ms / 2)
	}
}

func TestANodeThatHasRefusedAKeyHasNoSmallShareOfIt(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 100/10s, algorithm: fixed-window}]")
	s.await(s.send(s.home, 100))
	s.Run(9 * time.Second)
	s.want("past the limit", s.send(s.askers[0], 1), limited, 0, 0)
	s.Run(2 * time.Second)
	s.want("in the next window, where it was refused", s.send(s.askers[0], 1), allowed, trip, trip)
	s.want("elsewhere", s.send(s.askers[1], 1), allowed, 0, 0)
	s.Run(10 * time.Second)
	s.want("a window after the refusal", s.send(s.askers[0], 1), allowed, 0, 0)
}

func TestAStatementIsRepeatedUntilItIsAnswered(t *testing.T) {
	for name, lossFrom := range map[string]time.Duration{"statement": 0, "ruling": trip / 4} {
		s := newStage(t, Config{Network: links(trip)}, "limits: [{name: login, rate: 5/min}]")
		s.After(lossFrom, func() { s.SetNetwork(Network{Loss: 1}) })
		s.After(trip*3/4, func() { s.SetNetwork(links(trip)) })
		s.Run(0)
		s.want("a lost "+name, s.send(s.askers[0], 5), allowed, 2*trip, 4*trip)
	}
}

func TestSlotsAreGrantedInOrderOfArrival(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 2, 0}} {
		s := newStage(t, Config{Network: links(trip)}, "limits: [{name: slots, concurrency: 3}]")
		holders := s.burst(3, s.home)
		s.wantAdmitted("the holders", holders, 3, 3)
		var waiters []*sent
		for _, i := range order {
			waiters = append(waiters, s.send(s.askers[i], 1))
			s.Run(ms)
		}
		for i, holder := range holders {
			s.Run(trip * 3 / 4)
			holder.Finish()
			s.Run(trip * 3 / 4)
			if !waiters[i].Allowed {
				t.Fatalf("askers %v: freed slot %d did not go to the next in line", order, i)
			}
		}
	}
}

// The slot is freed at every point between two repeats of the first waiter's statement.
func TestARepeatKeepsItsPlaceInLine(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: slots, concurrency: 1}]")
	for after := trip; after < 3*trip; after += 2 * ms {
		holder := s.send(s.home, 1)
		first := s.send(s.askers[0], 1)
		s.Run(trip / 2)
		second := s.send(s.askers[1], 1)
		s.Run(after)
		holder.Finish()
		s.wantAdmitted("the first", []*sent{first}, 1, 1)
		s.await(second)
		first.Finish()
		second.Finish()
		s.Run(time.Second)
	}
}

func TestAGrantReservesItsRoom(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: login, rate: 5/min}]")
	s.wantAdmitted("the limit on each of three nodes", s.burst(15, s.askers...), 5, 5)
}

// The slot is freed at every point between two repeats of the waiter's statement.
func TestAHomeRulesAgainWhenRoomReturns(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: slots, concurrency: 1}]")
	for after := trip; after < 5*trip; after += 3 * ms {
		holder := s.send(s.askers[0], 1)
		s.await(holder)
		waiter := s.send(s.askers[1], 1)
		s.Run(after)
		holder.Finish()
		s.want("a waiter", waiter, allowed, after+trip, after+trip)
		waiter.Finish()
		s.Run(time.Second)
	}
}

// The usage lies in more slices than a ruling brings.
func TestCountedUsageRefusesInOneRoundTrip(t *testing.T) {
	s := newStage(t, Config{Network: links(trip), SyncInterval: 10 * time.Second},
		"limits: [{name: api, rate: 50/min, algorithm: sliding-log, strict: true}]")
	for range 48 {
		s.await(s.send(s.home, 1))
		s.Run(2 * ms)
	}
	s.want("more than is left", s.send(s.askers[0], 3), limited, trip, trip)
	s.want("what is left", s.send(s.askers[1], 2), allowed, trip, 2*trip)
}

func TestACheckWaitsEightRoundTripsForASlot(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: slots, concurrency: 1}]")
	holder := s.send(s.askers[0], 1)
	s.await(holder)
	s.Run(time.Second)
	s.want("while the slot stays taken", s.send(s.askers[1], 1), limited, 8*trip, 15*trip)

	s.Run(time.Second)
	s.After(6*trip, holder.Finish)
	s.want("when it is freed in time", s.send(s.askers[1], 1), allowed, 7*trip, 7*trip)
}

func TestAFewChecksOverdrawWhenTheAnswerIsSlow(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 120/min}]")
	for _, r := range s.burst(20, s.askers[0]) {
		s.want("a sixth of the limit on one node of six", r, allowed, 0, promptWithin)
	}
}

func TestABurstDoesNotOverdraw(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 120/min}]")
	s.want("the last of more than a sixth", s.burst(21, s.askers[0])[20], allowed, trip, trip)
}

func TestASmallLimitIsNeverOverdrawn(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: login, rate: 19/min}]")
	s.want("one request", s.send(s.askers[0], 1), allowed, trip, trip)
}

// Without a warning, each of the other nodes would spend its share after the limit has gone.
func TestAWarningTakesBackTheShares(t *testing.T) {
	s := newStage(t, Config{Nodes: 20, Network: links(ms), SyncInterval: time.Second}, "limits: [{name: api, rate: 100/min}]")
	all := s.burst(100, s.askers[0])
	s.Run(5 * ms)
	s.wantAdmitted("the limit on one node, and then two on each", append(all, s.burst(40)...), 100, 100)
}

// The shares are spent before any warning can come, and are too small to be reported.
func TestAHomeKeepsTheSharesBackUntilItsWarningIsAnswered(t *testing.T) {
	s := newStage(t, Config{Nodes: 20, Network: links(ms), SyncInterval: time.Second}, "limits: [{name: api, rate: 100/min}]")
	s.wantAdmitted("one on each node, and the limit on one", append(s.burst(20), s.burst(100, s.askers[0])...), 100, 100)
}

func TestASilentHomeIsPassedOver(t *testing.T) {
	s := newStage(t, Config{Network: links(ms)}, "limits: [{name: login, rate: 5/min}]")
	s.Crash(s.home)
	s.want("the first to ask", s.send(s.askers[0], 1), allowed, silentAfter, silentAfter+5*ms)
	s.want("the next on that node", s.send(s.askers[0], 1), allowed, ms, ms)
	s.wantAdmitted("guesses on every node", s.burst(100), 3, 3)
}

// The next in line has not heard what the home gave, and would give it again.
func TestAFrozenHomeIsWaitedFor(t *testing.T) {
	s := newStage(t, Config{Network: links(ms), SyncInterval: 10 * time.Second}, "limits: [{name: login, rate: 5/min}]")
	s.await(s.send(s.askers[0], 5))
	s.Pause(s.home)
	s.After(120*ms, func() { s.Resume(s.home) })
	s.want("a guess", s.send(s.askers[1], 1), limited, 120*ms, silentAfter)
}

// The two freezes together outlast the silence, and the answer comes during the second.
func TestAMembersOwnFreezeIsNotItsHomesSilence(t *testing.T) {
	s := newStage(t, Config{Network: links(ms), SyncInterval: 10 * time.Second}, "limits: [{name: login, rate: 5/min}]")
	s.await(s.send(s.askers[0], 5))
	s.Pause(s.home)
	s.After(50*ms, func() { s.Pause(s.askers[1]) })
	s.After(100*ms, func() { s.Resume(s.home) })
	s.After(150*ms, func() { s.Resume(s.askers[1]) })
	s.want("a guess", s.send(s.askers[1], 1), limited, 150*ms, 160*ms)
	if passed := s.members[s.askers[1]].engine.Admission.Waits().PassedOver; passed != 0 {
		t.Errorf("%d homes were passed over", passed)
	}
}

func TestACheckThatNobodyAnswersIsDecidedAlone(t *testing.T) {
	s := newStage(t, Config{Network: links(ms)}, "limits: [{name: login, rate: 5/min}]")
	s.Partition(s.askers[0])
	all := s.burst(8, s.askers[0])
	s.want("the first", all[0], allowed, aloneAfter, aloneAfter)
	s.want("the last", all[7], limited, aloneAfter, aloneAfter)
	s.wantAdmitted("all", all, 5, 5)
}

func TestALeakyGrantCarriesItsTurn(t *testing.T) {
	const apart = 100 * ms
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: mail, rate: 10/s, algorithm: leaky-bucket, queue: 30}]")
	all := s.burst(24)
	s.wantAdmitted("a burst that fits the queue", all, 24, 24)
	var turns []time.Time
	for _, r := range all {
		turns = append(turns, r.endedAt.Add(r.Delay))
	}
	slices.SortFunc(turns, time.Time.Compare)
	for i := 1; i < len(turns); i++ {
		if gap := turns[i].Sub(turns[i-1]); gap < apart-trip || gap > apart+trip {
			t.Errorf("turn %d comes %v after the last, want %v", i, gap, apart)
		}
	}
}

// On every node the low class asks first, for more than it may have.
func TestAHomeKeepsRoomFromALowClass(t *testing.T) {
	for _, apart := range []time.Duration{0, ms, 5 * trip} {
		s := newStage(t, Config{Network: links(trip)}, `
priorities: [{plan: free, priority: low}, {plan: vital, priority: critical}]
limits: [{name: site, by: global, rate: 1000/min, strict: true}]`)
		s.request.Plan = "free"
		low := s.burst(1200)
		s.Run(apart)
		s.request.Plan = "vital"
		s.wantAdmitted("the critical class", s.burst(150), 150, 150)
		s.wantAdmitted("the low class", low, 700, 850)
	}
}

func TestAnExplicitHoldIsAHardCap(t *testing.T) {
	for _, hold := range []time.Duration{ms, promptWithin, 5 * ms} {
		s := newStage(t, Config{Network: links(trip), MaxHold: hold}, "limits: [{name: login, rate: 5/min}]")
		all := s.burst(6, s.askers[0])
		s.want("within the limit", all[4], allowed, hold, hold)
		s.want("past it", all[5], limited, hold, hold)
	}
}

func TestAHoldOfZeroNeverWaits(t *testing.T) {
	s := newStage(t, Config{Network: links(trip), MaxHold: node.NoHold}, "limits: [{name: login, rate: 5/min}]")
	all := s.burst(6, s.askers[0])
	if !all[4].Allowed || all[4].Held || !all[5].ended || all[5].Allowed {
		t.Errorf("the fifth got %+v, and the sixth %+v", all[4], all[5])
	}
}

// The home rules under the ceiling of the lowest class that waits on a node, and one always does.
func TestALowClassMakesWayForAHigherOne(t *testing.T) {
	s := newStage(t, Config{Network: links(trip), SyncInterval: time.Second}, `
priorities: [{plan: free, priority: low}, {plan: vital, priority: critical}]
limits: [{name: site, by: global, concurrency: 10}]`)
	s.request.Plan = "vital"
	s.wantAdmitted("the holders", s.burst(9, s.home), 9, 9)
	low := s.request
	low.Plan = "free"
	for i := range 200 {
		s.After(time.Duration(i)*ms, func() { s.sendAs(s.askers[0], low) })
	}
	s.Run(2 * trip)
	s.want("the critical class", s.send(s.askers[0], 1), allowed, trip, 3*trip)
}

func TestMoreChecksThanSlotsOnOneNodeAreRefusedAtOnce(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: slots, concurrency: 2}]")
	s.await(s.burst(2, s.askers[0])...)
	s.want("a third, where both are held", s.send(s.askers[0], 1), limited, 0, 0)
	s.want("the third of three elsewhere", s.burst(3, s.askers[1])[2], limited, trip, trip)
}

// The home wakes to the statement of a check that has since been admitted elsewhere.
func TestAHomeThatIsPassedOverKeepsNoRoom(t *testing.T) {
	s := newStage(t, Config{Network: links(ms)}, "limits: [{name: login, rate: 2/min}]")
	s.Pause(s.home)
	s.want("the first", s.send(s.askers[0], 1), allowed, silentAfter, silentAfter+5*ms)
	s.Run(2 * s.cfg.SyncInterval)
	s.Resume(s.home)
	s.Run(ms)
	s.want("the second", s.send(s.askers[1], 1), allowed, ms, ms)
}

// The next home's warning comes when half of the check's time has gone.
func TestRoomThatIsKeptBackRefusesNobody(t *testing.T) {
	s := newStage(t, Config{Network: links(60 * ms)}, "limits: [{name: api, rate: 100/min}]")
	s.Crash(s.home)
	s.wantAdmitted("the limit", s.burst(100, s.askers[0]), 100, 100)
}

// Every check would otherwise come to its deadline, and be decided alone.
func TestNoRoomIsKeptBackOnLinksTooSlowForIt(t *testing.T) {
	s := newStage(t, Config{Network: links(120 * ms)}, "limits: [{name: api, rate: 100/min}]")
	s.wantAdmitted("the limit", s.burst(100, s.askers[0]), 100, 100)
	if alone := s.members[s.askers[0]].engine.Admission.Waits().Alone; alone > 0 {
		t.Errorf("%d checks were decided alone", alone)
	}
}

func TestAHomeDoesNotSpendWhatItKeepsBack(t *testing.T) {
	s := newStage(t, Config{Nodes: 4, Network: links(ms)}, "limits: [{name: api, rate: 1000/min}]")
	s.wantAdmitted("a share elsewhere, and the limit at home", append(s.burst(33, s.askers[0]), s.burst(1000, s.home)...), 1000, 1000)
}

func TestAFullKeyIsRefusedWithoutAskingAgain(t *testing.T) {
	s := newStage(t, Config{Network: links(trip), SyncInterval: 10 * time.Second}, "limits: [{name: login, rate: 5/min}]")
	s.await(s.send(s.home, 5))
	s.want("the first", s.send(s.askers[0], 1), limited, trip, trip)
	s.want("the next", s.send(s.askers[0], 1), limited, 0, 0)
}

func TestABurstGoesInFewStatements(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 100/min, strict: true}]")
	s.await(s.burst(50, s.askers[0])...)
	if sent := s.members[s.askers[0]].engine.Admission.Waits().Statements; sent > 5 {
		t.Errorf("%d statements for one burst", sent)
	}
}

func TestWarningsAreLimitedInRate(t *testing.T) {
	s := newStage(t, Config{Network: links(ms)}, "limits: [{name: api, rate: 100/min}]")
	for key := range 3000 {
		s.request.Key = strconv.Itoa(key)
		s.send(s.askers[0], 100)
	}
	s.Run(10 * ms)
	// A thousand packets, to five peers each time.
	if warnings := s.members[s.home].engine.Admission.Waits().Warnings; warnings < 200 || warnings > 205 {
		t.Errorf("%d warnings, want about 200", warnings)
	}
}

func TestAWithdrawalLeavesTheShares(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 1000/min}]")
	s.Pause(s.home)
	s.await(s.send(s.askers[0], 200))
	s.Resume(s.home)
	s.Run(2 * trip)
	s.want("one more elsewhere", s.send(s.askers[1], 1), allowed, 0, 0)
}

// Eight round trips outlast the check, and no sync has told its node of the holder.
func TestACheckIsNotDecidedAloneAgainstItsHome(t *testing.T) {
	s := newStage(t, Config{Network: links(50 * ms), SyncInterval: 10 * time.Second}, "limits: [{name: slots, concurrency: 1}]")
	s.await(s.send(s.home, 1))
	s.want("a second", s.send(s.askers[0], 1), limited, aloneAfter, aloneAfter)
}

// However many checks wait on one node, the home hears of them all.
func TestACrowdOfWaitingChecksAllPass(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 1000/min, strict: true}]")
	s.wantAdmitted("one more than the limit, at one node", s.burst(1001, s.askers[0]), 1000, 1000)
}

// Word of the freed slot goes to the dead home first, and reaches the next after the check.
func TestACheckWaitsLongerForASlotAtANewHome(t *testing.T) {
	s := newStage(t, Config{Network: links(ms), SyncInterval: time.Second}, "limits: [{name: slots, concurrency: 1}]")
	holder := s.send(s.askers[0], 1)
	s.Run(3 * time.Second)
	s.Crash(s.home)
	s.After(50*ms, holder.Finish)
	s.want("the next", s.send(s.askers[1], 1), allowed, silentAfter, aloneAfter)
}

func TestOnlySoManyChecksWait(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 20000/min, strict: true}]")
	all := s.burst(10_001, s.askers[0])
	s.want("one too many", all[10_000], unconfirmed, 0, 0)
	s.wantAdmitted("the rest", all[:10_000], 10_000, 10_000)
}

func TestRepeatsToASilentHomeSlowDown(t *testing.T) {
	s := newStage(t, Config{Network: links(ms / 10)}, "limits: [{name: login, rate: 5/min}]")
	s.Pause(s.home)
	s.await(s.send(s.askers[0], 1))
	if sent := s.members[s.askers[0]].engine.Admission.Waits().Statements; sent > 25 {
		t.Errorf("%d statements for one check", sent)
	}
}

// The first ruling allows a whole share, and is overtaken by one that allows next to none.
func TestALateRulingDoesNotUndoANewerOne(t *testing.T) {
	s := newQuietStage(t, ms, "limits: [{name: api, rate: 1000/min}]")
	s.send(s.askers[0], 15)
	s.SetNetwork(links(4 * trip))
	s.Run(ms * 3 / 4)
	s.SetNetwork(links(ms))
	s.await(s.send(s.home, 850))
	s.Run(3 * trip)
	s.want("a whole share", s.send(s.askers[0], 20), allowed, ms, ms)
}

// The class may use 850, and only the home knows that 800 are spent.
func TestALowClassHasNoShareOfRoomThatItMayNotUse(t *testing.T) {
	s := newQuietStage(t, ms, `
priorities: [{plan: free, priority: low}, {plan: vital, priority: critical}]
limits: [{name: site, by: global, rate: 1000/min}]`)
	s.request.Plan = "vital"
	s.await(s.send(s.home, 800))
	s.request.Plan = "free"
	s.await(s.send(s.askers[0], 10))
	s.Run(2 * ms)
	s.want("a third of what is left to the class", s.send(s.askers[0], 15), allowed, ms, 3*ms)
}

func TestAnOverdraftShrinksWithTheRoom(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 600/min}]")
	s.await(s.send(s.home, 300))
	s.Run(time.Second)
	s.want("a sixth of the room", s.send(s.askers[0], 50), allowed, promptWithin, promptWithin)
	s.Run(time.Second)
	s.want("more", s.send(s.askers[1], 50), allowed, trip, trip)
}
