package sim

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// These are loads of ordinary deployments, at default flags.

// cloud has the round trips of an ordinary cloud.
var cloud = links(3 * ms)

func TestGuessesAtOnceOnACloudAreExact(t *testing.T) {
	s := newStage(t, Config{Nodes: 5, Network: cloud}, "limits: [{name: login, rate: 5/15m}]")
	s.wantAdmitted("guesses", s.burst(200), 5, 5)
}

func TestASerialClientOnACloudAlwaysHasItsSlot(t *testing.T) {
	for _, serveFor := range []time.Duration{0, 10 * ms, 300 * ms} {
		s := newStage(t, Config{Nodes: 5, Network: cloud}, "limits: [{name: slots, concurrency: 1}]")
		if refused := s.serial(100, serveFor, 200); refused > 0 {
			t.Errorf("%d of 100 requests of %v were refused", refused, serveFor)
		}
	}
}

func TestASlotThatIsNeverFreedIsGivenOnce(t *testing.T) {
	s := newStage(t, Config{Nodes: 5, Network: cloud}, "limits: [{name: slots, concurrency: 1}]")
	var all []*sent
	for i := range 15 {
		all = append(all, s.send(i%5, 1))
		s.Run(2 * time.Second)
	}
	s.wantAdmitted("a request every 2 s", all, 1, 1)
}

// Nodes on busy cores stand still in turn. The guesses come at every point of that round.
func TestGuessesOnNodesThatFreezeInTurnAreExact(t *testing.T) {
	t.Parallel()
	s := newStage(t, Config{Nodes: 5}, "limits: [{name: login, rate: 5/min}]")
	turn := 0
	freezeInTurn(s.Cluster, 60*ms, 0, func() int { turn++; return turn % 5 })
	for range 60 {
		s.Run(7 * ms)
		s.request.Key = s.Now().String()
		s.wantAdmitted("guesses", s.burst(150), 5, 5)
	}
}

// Twenty nodes on two cores: each stands still for a few milliseconds at a time, more often than not.
func TestAFloodOnCrowdedCoresGetsAboutItsLimit(t *testing.T) {
	t.Parallel()
	s := newStage(t, Config{Nodes: 20}, "limits: [{name: api, rate: 100/min}]")
	for number := range s.Nodes() {
		freezeInTurn(s.Cluster, s.between(2*ms, 10*ms), ms, func() int { return number })
	}
	var got []int
	for range 5 {
		s.Run(time.Second)
		s.request.Key = s.Now().String()
		got = append(got, s.await(s.burst(4000)...))
	}
	if slices.Sort(got); got[0] < 100 || got[2] > 110 || got[4] > 138 {
		t.Errorf("%v admitted, want at least 100, a median of at most 110, and none over 138", got)
	}
}

// Each key is guessed at by 20 at once, before and after every step of the replace.
func TestAStrictLimitHoldsThroughARollingReplace(t *testing.T) {
	t.Parallel()
	s := newStage(t, Config{Nodes: 5, Network: cloud}, "limits: [{name: login, rate: 5/hour, strict: true}]")
	guesses := make(map[string][]*sent)
	guessAround := func(step func()) {
		var keys []string
		for range 10 {
			s.request.Key += "+"
			keys = append(keys, s.request.Key)
		}
		for round := range 30 {
			if round == 1 {
				step()
			}
			for _, s.request.Key = range keys {
				guesses[s.request.Key] = append(guesses[s.request.Key], s.burst(20)...)
			}
			s.Run(time.Duration(5+round*round) * ms)
		}
	}
	for number := range s.Nodes() {
		guessAround(func() { s.Stop(number) })
		guessAround(func() { s.must(s.Restart(number, nil)) })
	}
	for _, all := range guesses {
		s.wantAdmitted("guesses", all, 5, 5)
	}
}

// Each of these once failed.
func TestHardSeedsOfTheSearchOfHomes(t *testing.T) {
	t.Parallel()
	inWeather := map[string][]uint64{
		"join": {
			1048, // a later ruling gave an older check the grant of a newer one
			3023, // each new home granted the limit again
		},
		"one-sided view": {3168, 3412}, // a member that had gone kept its claim
	}
	for _, u := range upsets {
		calm := []uint64{496, 1403, 500028}
		for _, seed := range slices.Concat(calm, inWeather[u.name]) {
			if _, err := u.try(rand.New(rand.NewPCG(seed, 1)), !slices.Contains(calm, seed)); err != nil {
				t.Errorf("seed %d, %s: %v", seed, u.name, err)
			}
		}
	}
}
