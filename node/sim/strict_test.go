package sim

import (
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

// Each test here shows one rule of admission under a strict limit, and fails without it.

func TestAStrictLimitHasNoShareAndNoOverdraft(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: api, rate: 1000/min, strict: true}]")
	s.want("one request", s.send(s.askers[0], 1), allowed, trip, trip)
}

func TestAStrictCheckThatNobodyAnswersIsRefused(t *testing.T) {
	s := newStage(t, Config{Network: links(ms)}, "limits: [{name: api, rate: 1000/min, strict: true}]")
	s.Partition(s.askers[0])
	s.want("one request", s.send(s.askers[0], 1), unconfirmed, aloneAfter, aloneAfter)
}

// The key moves at the instant that three of its five are spent, which no sync has yet told.
func TestANewStrictHomeWaitsForSyncs(t *testing.T) {
	t.Parallel()
	moves := map[string]func(*stage){
		"crash": func(s *stage) { s.Crash(s.home) },
		"stop":  func(s *stage) { s.Stop(s.home) },
		"join": func(s *stage) {
			for range 12 { // so that one is likely to take the key
				_, err := s.Add()
				s.must(err)
			}
		},
	}
	for _, freeze := range []time.Duration{130 * ms, 600 * ms, 2 * time.Second} {
		moves["a freeze of "+freeze.String()] = func(s *stage) {
			s.Pause(s.home)
			s.After(freeze, func() { s.Resume(s.home) })
		}
	}
	for name, move := range moves {
		for seed := range uint64(4) {
			s := newStage(t, Config{Seed: seed, Network: links(ms), SyncInterval: time.Second}, "limits: [{name: login, rate: 5/hour, strict: true}]")
			spender := []int{s.askers[0], s.home}[seed%2]
			s.wantAdmitted("before "+name, s.burst(3, spender), 3, 3)
			move(s)
			var all []*sent
			for range 100 {
				all = append(all, s.burst(s.Nodes())...)
				s.Run(50 * ms)
			}
			s.wantAdmitted("after "+name, all, 2, 2)
		}
	}
}

func TestAStrictHomeIsNotPassedOver(t *testing.T) {
	s := newStage(t, Config{Network: links(ms), SyncInterval: 10 * time.Second}, "limits: [{name: login, rate: 5/hour, strict: true}]")
	s.wantAdmitted("the limit", s.burst(5, s.askers[0]), 5, 5)
	s.Pause(s.home)
	s.want("on the next in line", s.send(s.line[1], 1), unconfirmed, aloneAfter, aloneAfter)
}

// The grant comes while the node is stopped, and lapses before it goes on.
func TestAStrictGrantIsNotUsedAfterItsDeadline(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: login, rate: 1/hour, strict: true}]")
	s.Run(5 * time.Second)
	first := s.send(s.askers[0], 1)
	s.Run(trip / 2)
	s.Pause(s.askers[0])
	s.Run(11 * time.Second)
	second := s.send(s.askers[1], 1)
	s.await(second)
	s.Pause(s.askers[1])
	s.Resume(s.askers[0])
	s.wantAdmitted("both", []*sent{first, second}, 1, 1)
}

// spendUnreported has the first asker spend 3 of a strict 5, and loses the statement that says so.
func spendUnreported(t *testing.T) *stage {
	t.Helper()
	s := newStage(t, Config{Network: links(ms)}, "limits: [{name: login, rate: 5/hour, strict: true}]")
	s.Run(5 * time.Second)
	first := s.send(s.askers[0], 3)
	s.After(ms*3/4, func() { s.BreakLink(s.askers[0], s.home) })
	s.want("the first", first, allowed, ms, ms)
	s.Heal()
	return s
}

// The node freezes before it can repeat the statement.
func TestAStrictGrantIsKeptUntilItsUseIsHeardOf(t *testing.T) {
	s := spendUnreported(t)
	s.Pause(s.askers[0])
	s.Run(2 * time.Second)
	s.want("more than is left", s.send(s.askers[1], 3), unconfirmed, aloneAfter, aloneAfter)
	s.Resume(s.askers[0])
	s.Run(time.Second)
	s.want("what is left", s.send(s.askers[1], 2), allowed, ms, 3*ms)
}

// Only the home has heard of the spending, and the key moves before the crash is declared.
func TestStrictCountsOutliveTheirSpenderAndTheirHome(t *testing.T) {
	s := newStage(t, Config{Network: links(ms)}, "limits: [{name: login, rate: 5/hour, strict: true}]")
	s.Run(5 * time.Second)
	s.wantAdmitted("the limit", s.burst(5, s.askers[0]), 5, 5)
	s.Run(5 * ms)
	s.Crash(s.askers[0])
	s.Run(time.Second)
	s.Stop(s.home)
	s.Run(3 * time.Second)
	s.wantAdmitted("at the next home", s.burst(5, s.askers[1]), 0, 0)
}

// The repeat of the statement is a stranger's.
func TestAStrictGrantEndsWhenItsMemberHasLeft(t *testing.T) {
	s := spendUnreported(t)
	s.Stop(s.askers[0])
	s.Run(time.Second)
	s.want("what is left", s.send(s.askers[1], 2), allowed, ms, ms)
}

// The other limit's home never answers, so the check ends at its deadline.
func TestAStrictGrantHoldsUntilItsDeadline(t *testing.T) {
	s := newStage(t, Config{Network: links(ms), MaxHold: 100 * ms, StrictHold: 100 * ms},
		"limits: [{name: login, rate: 5/hour, strict: true}, {name: api, rate: 5/hour}]")
	s.Run(5 * time.Second)
	for number := range s.Nodes() {
		if number != s.home {
			s.BreakLink(s.askers[0], number)
		}
	}
	s.want("one request", s.sendAs(s.askers[0], node.Request{Key: s.request.Key}), allowed, 100*ms, 100*ms)
}
