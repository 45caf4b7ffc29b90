package sim

import (
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

// Each test here shows one rule of admission for usage that is given back, and fails without it.

// Each login fills the limit, for long enough that every node hears of it.
func TestACheckWaitsForARefundThatIsOnItsWay(t *testing.T) {
	for _, terms := range []string{"count_status: [401]", "reset_status: [200]"} {
		s := newStage(t, Config{Network: links(trip)}, "limits: [{name: login, rate: 1/min, "+terms+"}]")
		if refused := s.serial(20, 300*ms, 200); refused > 0 {
			t.Errorf("%s: %d of 20 good logins were refused", terms, refused)
		}
	}
}

func TestAClientThatHasBeenRefusedWaitsForNoRefund(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: login, rate: 1/min, count_status: [401]}]")
	s.await(s.send(s.home, 1))
	s.Run(time.Second)
	s.want("the first past the limit", s.send(s.askers[0], 1), limited, 8*trip, 15*trip)
	s.want("the next", s.send(s.askers[0], 1), limited, 0, 0)
}

func TestAKeyThatHasHadARefundWaitsForTheNext(t *testing.T) {
	s := newStage(t, Config{Network: links(trip)}, "limits: [{name: tokens, rate: 10/min}]")
	free := node.Cost{Limit: "tokens"}
	for _, serveFor := range []time.Duration{0, time.Second} {
		r := s.send(s.askers[0], 10)
		s.wantAdmitted("an estimate", []*sent{r}, 1, 1)
		s.Run(serveFor)
		r.FinishWith(free)
	}
	s.want("as the second is given back", s.send(s.askers[1], 10), allowed, trip, trip)
}

// The estimate is from a slice that every node has long had, and syncs are too rare to help.
func TestAStatementCarriesARefundOfAnOldCharge(t *testing.T) {
	s := newStage(t, Config{Network: links(trip), SyncInterval: time.Second}, "limits: [{name: tokens, rate: 10/min}]")
	r := s.send(s.askers[0], 10)
	s.Run(20 * time.Second)
	r.FinishWith(node.Cost{Limit: "tokens"})
	s.Run(trip)
	s.want("at the home", s.send(s.home, 10), allowed, 0, 0)
}

func TestARefundEndsAClientsRefusal(t *testing.T) {
	s := newStage(t, Config{Network: links(ms)}, "limits: [{name: login, rate: 1/min, count_status: [401]}]")
	slow := s.send(s.askers[0], 1)
	s.Run(300 * ms)
	s.wantAdmitted("beside a slow login", s.burst(6), 0, 0)
	slow.FinishStatus(200)
	s.Run(time.Second)
	if refused := s.serial(20, 300*ms, 200); refused > 0 {
		t.Errorf("%d of 20 right passwords were refused", refused)
	}
}

func TestAFirstRefundReachesEveryNodeAtOnce(t *testing.T) {
	s := newQuietStage(t, ms, "limits: [{name: tokens, rate: 1000/hour}]")
	r := s.send(s.askers[0], 800)
	s.Run(2 * s.cfg.SyncInterval)
	r.FinishWith(node.Cost{Limit: "tokens", Units: 100})
	s.Run(ms)
	s.want("the next estimate", s.send(s.askers[1], 800), allowed, 0, 3*ms)
}
