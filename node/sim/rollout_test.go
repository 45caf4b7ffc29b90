package sim_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// story is a cluster in three zones, whose calls fail the test on an error.
type story struct {
	*sim.Cluster
	t *testing.T
}

func parsed(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// perMinute is a policy that its amount tells from others.
func perMinute(amount int64) *policy.Policy {
	return &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerMinute(amount)}}}
}

func newStory(t *testing.T, cfg sim.Config) story {
	t.Helper()
	cfg.Network = sim.Network{Zones: 3, ZoneDelay: 500 * time.Microsecond, Jitter: 200 * time.Microsecond}
	c, err := sim.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return story{c, t}
}

func (s story) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// start adds a node, and lets the cluster hear of it.
func (s story) start(p *policy.Policy) int {
	s.t.Helper()
	number, err := s.AddWith(sim.Launch{Policy: p})
	s.must(err)
	s.Run(3 * time.Second)
	return number
}

// replace stops a node, and starts it again with no state.
func (s story) replace(number int, p *policy.Policy) {
	s.t.Helper()
	s.Stop(number)
	s.Run(time.Second)
	s.must(s.RestartWith(number, sim.Launch{Policy: p}))
	s.Run(3 * time.Second)
}

func (s story) set(number int, amount int64) {
	s.t.Helper()
	s.must(s.SetPolicy(number, perMinute(amount), ""))
	s.Run(time.Second)
}

// wantAmount is of the nodes given, or else of all that run.
func (s story) wantAmount(want int64, numbers ...int) {
	s.t.Helper()
	for number := range s.Nodes() {
		chosen := s.Running(number) && (len(numbers) == 0 || slices.Contains(numbers, number))
		if got := s.PolicyInfo(number).Policy.Limits[0].Tiers[0].Rule.Amount; chosen && got != want {
			s.t.Fatalf("node %d allows %d, want %d", number, got, want)
		}
	}
}

func (s story) problem(number int, kind node.ProblemKind) (detail string, found bool) {
	for _, p := range s.Problems(number) {
		if p.Kind == kind {
			return p.Detail, p.Advice == kind.Advice()
		}
	}
	return "", false
}

func (s story) check(number int, req node.Request) (out sim.Outcome) {
	s.t.Helper()
	s.must(s.Check(number, req, func(o sim.Outcome) { out = o }))
	s.Run(5 * time.Millisecond)
	return out
}

func TestCanarysPolicyEndsWithIt(t *testing.T) {
	for how, end := range map[string]func(*sim.Cluster, int){"stopped": (*sim.Cluster).Stop, "killed": (*sim.Cluster).Crash} {
		for seed := range uint64(4) {
			t.Run(fmt.Sprint(how, seed), func(t *testing.T) {
				s := newStory(t, sim.Config{Nodes: 3, Seed: seed, Policy: perMinute(100)})
				before := int64(100)
				if seed%2 == 1 {
					before = 50
					s.set(1, before)
				}
				// The second time, the cluster has seen the canary's file.
				for range 2 {
					canary := s.start(perMinute(1))
					s.Run(30 * time.Second)
					s.wantAmount(1)
					end(s.Cluster, canary)
					s.Run(20 * time.Second)
					s.wantAmount(before)
				}
			})
		}
	}
}

func TestCanarysPolicyDoesNotLiveOnInSnapshots(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: perMinute(100)})
	s.set(0, 50)
	canary := s.start(perMinute(1))
	for number := range s.Nodes() {
		s.Crash(number)
	}
	for number := range canary {
		s.must(s.Restart(number, s.Snapshot(number)))
	}
	s.wantAmount(1)
	s.Skip(20 * time.Second)
	s.wantAmount(50)
}

func TestCanariesEndInAnyOrder(t *testing.T) {
	for _, firstEndsFirst := range []bool{false, true} {
		s := newStory(t, sim.Config{Nodes: 3, Policy: perMinute(100)})
		first, second := s.start(perMinute(1)), s.start(perMinute(2))
		left := int64(2)
		if !firstEndsFirst {
			first, second, left = second, first, 1
		}
		s.Crash(first)
		s.Run(20 * time.Second)
		s.wantAmount(left)
		s.Crash(second)
		s.Run(20 * time.Second)
		s.wantAmount(100)
	}
}

func TestChangeMadeBesideACanaryOutlivesIt(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: perMinute(100)})
	canary := s.start(perMinute(1))
	s.set(0, 50)
	s.Stop(canary)
	s.Run(30 * time.Second)
	s.wantAmount(50)
}

func TestCanaryThatIsOnlyOutOfReachKeepsItsPolicy(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: perMinute(100)})
	canary := s.start(perMinute(1))
	s.BreakLink(0, canary)
	s.Run(30 * time.Second)
	s.wantAmount(1)

	s.Partition(canary)
	s.Run(30 * time.Second)
	s.wantAmount(100, 0, 1, 2)
	s.Heal()
	s.Run(10 * time.Second)
	s.wantAmount(1)

	// The side that lets the policy lapse does not undo what the other does meanwhile.
	s.Partition(0)
	s.set(1, 50)
	s.Run(30 * time.Second)
	s.Heal()
	s.Run(10 * time.Second)
	s.wantAmount(50)
}

func TestEditedFileOutlivesItsNode(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: perMinute(10)})
	s.must(s.EditPolicy(2, perMinute(20)))
	s.Run(time.Second)
	s.Stop(2)
	s.Run(30 * time.Second)
	s.wantAmount(20)
	for number := range 2 {
		s.Crash(number)
		s.must(s.Restart(number, s.Snapshot(number)))
	}
	s.Run(30 * time.Second)
	s.wantAmount(20)

	s.must(s.ReloadPolicy(0))
	s.Run(time.Second)
	s.wantAmount(10)
}

func TestDeployAndRollback(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: perMinute(10)})
	s.set(0, 50)
	s.replace(0, perMinute(20))
	s.wantAmount(20)
	s.replace(1, perMinute(10)) // a straggler
	s.wantAmount(20)
	if _, found := s.problem(1, "policy_not_own"); !found {
		t.Errorf("the straggler has %+v", s.Problems(1))
	}
	s.replace(1, perMinute(20))
	s.replace(2, perMinute(20))
	s.Run(20 * time.Second)
	s.wantAmount(20)

	// The change by API, which the deploy ended, does not come back with the old file.
	for number := range 3 {
		s.wantAmount(20)
		s.replace(number, perMinute(10))
	}
	s.Run(15 * time.Second)
	s.wantAmount(10)
}

func TestRollbackOfAnEditTakesEffectOnceEveryMemberHasIt(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 2, Policy: perMinute(10)})
	s.must(s.EditPolicy(0, perMinute(20)))
	s.Run(time.Second)
	s.replace(1, perMinute(10))
	s.Run(20 * time.Second)
	s.wantAmount(20)
	s.replace(0, perMinute(10))
	s.Run(12 * time.Second)
	s.wantAmount(10)
}

func TestRollbackIsSeenAtOnceFromAStateFolder(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 2, Policy: perMinute(10)})
	for _, amount := range []int64{20, 10} {
		s.must(s.RestartWith(0, sim.Launch{Policy: perMinute(amount), Snapshot: s.Snapshot(0)}))
		s.Run(3 * time.Second)
		s.wantAmount(amount)
	}
}

func TestLateFileDoesNotUndoTheAPI(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 2, Policy: perMinute(10)})
	s.must(s.EditPolicy(0, perMinute(20)))
	s.set(0, 50)
	s.must(s.EditPolicy(1, perMinute(20)))
	s.Run(time.Second)
	s.wantAmount(50)
	if first, second := s.PolicyInfo(0), s.PolicyInfo(1); first.OwnVersion != second.OwnVersion || second.Source != node.SourceAPI {
		t.Errorf("got %+v and %+v", first, second)
	}
	s.must(s.EditPolicy(1, perMinute(10)))
	s.Run(time.Second)
	s.wantAmount(10)
}

func TestRefusedChangesLeaveThePolicy(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 2, Policy: perMinute(10)})
	stale := s.PolicyInfo(0).Version
	s.set(1, 20)
	if err := s.SetPolicy(0, perMinute(30), stale); !errors.Is(err, node.ErrPolicyChanged) {
		t.Errorf("a stale version gave %v", err)
	}
	for _, bad := range []*policy.Policy{nil, {}} {
		_, addErr := s.AddWith(sim.Launch{Policy: cmp.Or(bad, new(policy.Policy))})
		if s.SetPolicy(0, bad, "") == nil || s.EditPolicy(0, bad) == nil || addErr == nil {
			t.Errorf("%+v was taken", bad)
		}
	}
	if _, found := s.problem(0, "bad_policy_file"); !found {
		t.Errorf("got %+v", s.Problems(0))
	}
	s.Crash(1)
	if err := s.ReloadPolicy(1); !errors.Is(err, node.ErrClosed) {
		t.Errorf("a dead node gave %v", err)
	}
	s.Run(time.Second)
	s.wantAmount(20)
}

func TestOldInstancesKeepALimitThatADeployRenames(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 2, Policy: perMinute(3)})
	api, renamed := node.Request{Limits: []string{"api"}, Key: "k"}, node.Request{Limits: []string{"public"}, Key: "k"}
	s.check(0, api)
	fresh := s.start(parsed(t, "limits: [{name: public, rate: 7/min}]"))
	if _, found := s.problem(0, "limit_not_in_policy"); found {
		t.Error("a limit that nothing has named since is a problem")
	}
	for i, want := range []bool{true, true, false} {
		if out := s.check(i%2, api); out.Allowed != want || out.Limit != 3 {
			t.Errorf("request %d: %+v", i, out.Decision)
		}
		s.Run(time.Second)
	}
	_, err := s.SetOverride(0, node.Subject{Key: "other"}, node.Override{Block: true}, time.Hour)
	s.must(err)
	if detail, found := s.problem(0, "limit_not_in_policy"); !found || detail != "api" {
		t.Errorf("got %+v", s.Problems(0))
	}
	// A request that goes by its route meets only the cluster's policy.
	if byRoute, named := s.check(0, node.Request{Key: "k"}), s.check(fresh, renamed); byRoute.Name != "public" || !byRoute.Allowed || named.Limit != 7 {
		t.Errorf("got %+v and %+v", byRoute.Decision, named.Decision)
	}
	if err := s.Check(fresh, api, nil); !errors.Is(err, node.ErrUnknownLimit) {
		t.Errorf("the new instance gave %v", err)
	}

	s.must(s.EditPolicy(0, parsed(t, "limits: [{name: public, rate: 7/min}]")))
	_, found := s.problem(0, "limit_not_in_policy")
	if err := s.Check(0, api, nil); !errors.Is(err, node.ErrUnknownLimit) || found {
		t.Errorf("once its own file lacks the limit: %v, %+v", err, s.Problems(0))
	}
}
