package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

const ms = time.Millisecond

// stage is a cluster on which a test plays the requests of one client, and knows its homes.
type stage struct {
	*tenancy
	// line is the first three nodes in the order in which they would be the home under the
	// first limit, and askers is the rest.
	line, askers []int
	home         int
	// request names the first limit.
	request node.Request
}

// links returns a network with one round trip between any two nodes.
func links(roundTrip time.Duration) Network { return Network{Delay: roundTrip / 2} }

// newStage has six nodes unless the Config says otherwise.
func newStage(t *testing.T, cfg Config, text string) *stage {
	t.Helper()
	if cfg.Nodes == 0 {
		cfg.Nodes = 6
	}
	s := &stage{tenancy: startTenancy(t, cfg, text)}
	limit := s.policy.Limits[0].Name
	s.request = node.Request{Key: "client", Limits: []string{limit}}
	twin, err := newTwin(s.Cluster)
	s.must(err)
	s.line, err = twin.line(limit, s.request.Key, 3)
	s.must(err)
	s.home = s.line[0]
	for number := range s.Nodes() {
		if !slices.Contains(s.line, number) {
			s.askers = append(s.askers, number)
		}
	}
	return s
}

// newQuietStage has long been running, and syncs so seldom that only statements tell what is spent.
func newQuietStage(t *testing.T, roundTrip time.Duration, text string) *stage {
	t.Helper()
	s := newStage(t, Config{Network: links(roundTrip), SyncInterval: 10 * time.Second}, text)
	s.Run(2 * time.Minute)
	return s
}

// sent is a request, and its outcome once it has ended.
type sent struct {
	Outcome
	ended   bool
	endedAt time.Time
}

// sendAs gives a node a request, without letting time pass. A frozen node takes it when it goes on.
func (s *stage) sendAs(number int, req node.Request) *sent {
	r := new(sent)
	s.members[number].do(func() {
		s.must(s.Check(number, req, func(o Outcome) { *r = sent{Outcome: o, ended: true, endedAt: s.Now()} }))
	})
	return r
}

// send is sendAs for the client's usual request, with a cost.
func (s *stage) send(number int, cost int64) *sent {
	req := s.request
	req.Cost = cost
	return s.sendAs(number, req)
}

// burst sends requests at one instant, in turn to the nodes given or else to all that run.
func (s *stage) burst(requests int, numbers ...int) (all []*sent) {
	if len(numbers) == 0 {
		for _, m := range s.members {
			if !m.dead && !m.leaving && m.ready {
				numbers = append(numbers, m.number)
			}
		}
	}
	for i := range requests {
		all = append(all, s.send(numbers[i%len(numbers)], 1))
	}
	return all
}

// await lets time pass until some requests have ended, and returns how many were admitted.
func (s *stage) await(all ...*sent) (admitted int) {
	s.t.Helper()
	deadline := s.Now().Add(time.Second)
	for _, r := range all {
		for !r.ended {
			if s.Run(ms / 10); s.Now().After(deadline) {
				s.t.Fatal("a check has not ended after a second")
			}
		}
		if r.Allowed {
			admitted++
		}
	}
	return admitted
}

// want awaits a request, and checks its verdict and how long it waited.
func (s *stage) want(what string, r *sent, reason node.Reason, least, most time.Duration) {
	s.t.Helper()
	if s.await(r); r.Reason != reason || r.Waited < least || r.Waited > most {
		s.t.Errorf("%s: %v after %v, want %v after %v to %v", what, r.Reason, r.Waited, reason, least, most)
	}
}

// wantAdmitted awaits some requests, and checks how many were admitted.
func (s *stage) wantAdmitted(what string, all []*sent, least, most int) {
	s.t.Helper()
	if got := s.await(all...); got < least || got > most {
		s.t.Errorf("%s: %d of %d admitted, want %d to %d", what, got, len(all), least, most)
	}
}

// serial sends requests one at a time, each to the next node at the instant that the last is
// finished with a status. It returns how many were refused.
func (s *stage) serial(requests int, serveFor time.Duration, status int) (refused int) {
	for i := range requests {
		r := s.send(i%s.Nodes(), 1)
		refused += 1 - s.await(r)
		s.Run(serveFor)
		r.FinishStatus(status)
	}
	return refused
}
