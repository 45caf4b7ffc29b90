package sim_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// waited is the end of a WaitFor, once ended is set.
type waited struct {
	sim.Outcome
	err   error
	ended bool
}

// waits returns a function that begins a wait on a node.
func (s story) waits() func(number int, req node.Request, patience time.Duration) *waited {
	lines := sim.NewLines(s.Cluster)
	return func(number int, req node.Request, patience time.Duration) *waited {
		s.t.Helper()
		w := new(waited)
		s.must(lines.WaitFor(number, req, patience, func(out sim.Outcome, err error) { *w = waited{out, err, true} }))
		return w
	}
}

func TestWaitersOnManyNodesShareTheRate(t *testing.T) {
	for _, algorithm := range []string{"sliding-window", "sliding-log", "token-bucket", "leaky-bucket"} {
		s := newStory(t, sim.Config{Nodes: 3, Policy: parsed(t, "limits: [{name: api, rate: 10/s, algorithm: "+algorithm+"}]")})
		wait := s.waits()
		var all []*waited
		for i := range 90 {
			all = append(all, wait(i%3, node.Request{Key: "k"}, time.Minute))
		}
		if hurried := wait(0, node.Request{Key: "k"}, time.Second); !errors.Is(hurried.err, context.DeadlineExceeded) {
			t.Errorf("%s: behind 30 others, a second's patience gave %+v", algorithm, hurried)
		}
		s.Run(20 * time.Second)
		var last time.Duration
		for i, w := range all {
			if !w.Allowed || i >= 3 && w.Waited < all[i-3].Waited {
				t.Fatalf("%s: waiter %d got %+v", algorithm, i, w)
			}
			last = max(last, w.Waited+w.Delay)
		}
		if last < 6500*time.Millisecond || last > 11*time.Second {
			t.Errorf("%s: 90 took %v at 10/s", algorithm, last)
		}
	}
}

func TestWaitsThatFailCostNothing(t *testing.T) {
	s := newStory(t, sim.Config{Policy: parsed(t, `
limits:
  - {name: slots, by: global, concurrency: 1, priority: normal}
  - {name: mail, rate: 1/min, algorithm: leaky-bucket, queue: 5}`)})
	slot, mail := node.Request{Limits: []string{"slots"}}, node.Request{Limits: []string{"mail"}, Key: "k"}
	wait, holder := s.waits(), s.check(0, slot)
	s.check(0, mail)
	first, second, third := wait(0, slot, time.Second), wait(0, slot, time.Hour), wait(0, slot, 2*time.Second)
	late, costly := wait(0, mail, time.Second), wait(0, node.Request{Limits: mail.Limits, Cost: 99}, time.Hour)
	s.Run(3 * time.Second)
	holder.Finish()
	s.Run(time.Second)
	for _, w := range []*waited{first, third, late} {
		if !errors.Is(w.err, context.DeadlineExceeded) {
			t.Errorf("got %+v", w)
		}
	}
	if used := s.usage(0, "mail", node.Subject{Key: "k"}).Used; !second.Allowed || !errors.Is(costly.err, node.ErrNeverAdmitted) || used != 1 {
		t.Errorf("got %+v and %+v, with %d used", second, costly, used)
	}
}

func TestSeveralDescriptionsOfARequest(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: parsed(t, `
limits:
  - {name: site, by: global, rate: 100/hour, algorithm: token-bucket}
  - {name: api, rate: 5/hour}
  - {name: slots, concurrency: 9}`)})
	reqs := []node.Request{{Key: "a"}, {Key: "b", Cost: 4}}
	var got []string
	for number := range 2 {
		s.must(s.CheckAll(number, reqs, func(out sim.Outcome, each []node.Decision) {
			got = append(got, fmt.Sprint(out.Allowed, each[0].Allowed, each[1].Allowed))
		}))
		s.Run(time.Second)
	}
	if want := []string{"true true true", "false true false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	s.wantUsed("site", node.Subject{}, 4)
	s.must(s.Charge(2, reqs...))
	s.wantUsed("api", node.Subject{Key: "b"}, 8)
	s.must(s.Refund(2, reqs...))
	s.wantUsed("site", node.Subject{}, 4)
	s.wantUsed("api", node.Subject{Key: "a"}, 1)
	s.wantUsed("slots", node.Subject{Key: "a"}, 1)

	unknown := node.Request{Limits: []string{"nope"}}
	_, peekErr := s.Peek(0, unknown)
	for _, err := range []error{peekErr, s.Charge(0, unknown), s.Refund(0, unknown), s.CheckAll(0, []node.Request{unknown}, nil), sim.NewLines(s.Cluster).WaitFor(0, unknown, 0, nil)} {
		if !errors.Is(err, node.ErrUnknownLimit) {
			t.Errorf("an unknown limit gave %v", err)
		}
	}
}

const layers = `
clients: {tokens: {tok-1: {client: acme}, tok-2: {client: acme}}}
exempt: {clients: [friend]}
limits:
  - {name: trial, rate: 1/hour, shadow: true}
  - {name: api, rate: 10/hour}
  - {name: byip, by: ip, rate: 1000/hour}
  - {name: tenant, by: "header:X-Tenant", rate: 1000/hour}
  - {name: all, by: global, rate: 10000/day, algorithm: fixed-window}
  - {name: slots, concurrency: 100000}`

func TestOverridesReachTheirSubjectAlone(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 2, Policy: parsed(t, layers)})
	tenant := func(name string) node.Request { return node.Request{Header: map[string][]string{"X-Tenant": {name}}} }
	block, other := node.Override{Block: true}, node.Request{Client: "other"}
	for _, c := range []struct {
		who         node.Subject
		o           node.Override
		hit, spared node.Request
	}{
		{node.Subject{Client: "friend"}, block, node.Request{Client: "friend"}, other},
		{node.Subject{Token: "tok-1"}, block, node.Request{Token: "tok-1"}, node.Request{Token: "tok-2"}},
		{node.Subject{Key: "t1"}, block, tenant("t1"), tenant("t2")},
		{node.Subject{Key: "k"}, node.Override{Limit: "api", Block: true}, node.Request{Key: "k"}, other},
		{node.Subject{Token: "tok-1"}, node.Override{Limit: "slots", Concurrency: policy.NoSlots}, node.Request{Token: "tok-2"}, other},
		{node.Subject{}, node.Override{Limit: "all", Rate: policy.PerDay(0)}, other, node.Request{Client: "friend"}},
	} {
		id, err := s.SetOverride(0, c.who, c.o, time.Hour)
		s.must(err)
		s.Run(time.Second)
		if hit, spared := s.check(1, c.hit), s.check(1, c.spared); hit.Allowed || hit.Name == "trial" || !spared.Allowed {
			t.Errorf("%+v: got %+v and %+v", c.who, hit.Decision, spared.Decision)
		}
		s.must(s.RemoveOverride(1, id))
		if out := s.check(1, c.hit); !out.Allowed {
			t.Errorf("%+v, once removed: %+v", c.who, out.Decision)
		}
	}
}

func TestOperatorsAreToldWhatALimitCountsBy(t *testing.T) {
	s := newStory(t, sim.Config{Policy: parsed(t, layers)})
	acme := node.Subject{Client: "acme"}
	for _, c := range []struct {
		who         node.Subject
		limit, want string
	}{
		{acme, "all", "all clients together"}, {acme, "byip", "by address"}, {acme, "tenant", "by a header"}, {acme, "trial", "shadow"},
		{node.Subject{Token: "made-up"}, "api", "no account"}, {node.Subject{}, "api", "name a client"}, {node.Subject{}, "", "just one"},
	} {
		_, err := s.SetOverride(0, c.who, node.Override{Limit: c.limit, Block: true}, time.Hour)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestANodeReportsItsTrafficAndItsProblems(t *testing.T) {
	var log bytes.Buffer
	s := newStory(t, sim.Config{Nodes: 2, Policy: parsed(t, layers), Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for i := range 6400 {
		s.must(s.Check(0, node.Request{Token: "tok-1", Addr: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})}, sim.Outcome.Finish))
		s.Run(time.Millisecond)
	}
	if got := fmt.Sprint(s.Decisions(0)[:2]); got != "[{trial map[allowed:1 shadowed:6399]} {api map[allowed:10 limited:6390]}]" {
		t.Errorf("decisions are %s", got)
	}
	s.StepClock(1, time.Minute)
	s.Run(10 * time.Second)
	if got := strings.Count(log.String(), "node=0 problem=clock_skew"); got != 1 {
		t.Errorf("%d warnings of skew in\n%s", got, &log)
	}
}
