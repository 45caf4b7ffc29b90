package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

func (s *script) request() node.Request {
	req := node.Request{Limits: []string{s.text("limit", s.policy.Limits[0].Name)}, Token: s.text("token", "")}
	if req.Token == "" {
		req.Key = s.text("key", "alice")
	}
	return req
}

// tally counts outcomes by reason.
type tally struct {
	reasons       map[string]int
	held, pending int
}

func (s *script) check(number int, req node.Request, t *tally) {
	if t.pending++; t.reasons == nil {
		t.reasons = make(map[string]int)
	}
	if req.Key == "made-up" {
		s.madeUp++
		req.Key += strconv.Itoa(s.madeUp)
	}
	s.must(s.Check(number, req, func(o Outcome) {
		if t.pending--; o.Waited > aloneAfter {
			s.t.Errorf("%s: a check waited %v", s.pos, o.Waited)
		}
		if t.reasons[o.Reason.String()]++; o.Held {
			t.held++
		}
		s.inFlight = append(s.inFlight, o)
	}))
}

func (s *script) await(t *tally) string {
	for t.pending > 0 {
		s.Run(promptWithin)
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(t.reasons)) {
		parts = append(parts, fmt.Sprintf("%d %s", t.reasons[reason], reason))
	}
	return strings.Join(parts, ", ")
}

// send spreads requests evenly over nodes and over time. In the background they go
// on beside the next steps, and are not reported.
func (s *script) send() {
	n, nodes, span, req := s.number("", "1"), s.nodes("to"), s.duration("over"), s.request()
	showHeld, background := s.text("held", "") != "", s.text("background", "") != ""
	var t tally
	for i := range n {
		s.After(span*time.Duration(i)/time.Duration(n), func() { s.check(nodes[i%len(nodes)], req, &t) })
	}
	if background {
		return
	}
	s.Run(span)
	if outcome := s.await(&t); showHeld {
		s.say("%s; %d held", outcome, t.held)
	} else {
		s.say("%s", outcome)
	}
}

// deploy replaces every node in turn, and sends each running one a request at
// every stage.
func (s *script) deploy() {
	times, every, req := s.number("times", "1"), s.duration("every"), s.request()
	var t tally
	until := func(done func() bool) {
		for ; ; s.Run(50 * time.Millisecond) {
			for number := range s.Nodes() {
				if s.Ready(number) {
					s.check(number, req, &t)
				}
			}
			if done() {
				return
			}
		}
	}
	for range times {
		next := s.Now().Add(every)
		for number := range s.Nodes() {
			s.Stop(number)
			until(func() bool { return s.members[number].dead })
			s.must(s.Restart(number, nil))
			until(func() bool { return s.Ready(number) })
		}
		if every > 0 {
			s.Skip(next.Sub(s.Now()) - 10*time.Second)
			s.Run(10 * time.Second) // a whole sweep
		}
	}
	s.say("%s", s.await(&t))
}

// show prints a figure of every running node, and neighbours that agree together.
func (s *script) show(what string) {
	figure := s.figure(what)
	var runs []string
	nodes := s.nodes("on")
	for i := 0; i < len(nodes); {
		first, value := nodes[i], figure(s.members[nodes[i]])
		for i++; i < len(nodes) && nodes[i] == nodes[i-1]+1 && figure(s.members[nodes[i]]) == value; {
			i++
		}
		if where := strconv.Itoa(first); nodes[i-1] == first {
			runs = append(runs, value+" on "+where)
		} else {
			runs = append(runs, fmt.Sprintf("%s on %s-%d", value, where, nodes[i-1]))
		}
	}
	s.say("%s: %s", what, strings.Join(runs, ", "))
}

func (s *script) figure(what string) func(*member) string {
	stats := func(m *member) engine.Stats { return m.engine.Stats(m.now()) }
	switch what {
	case "usage":
		req := s.request()
		return func(m *member) string {
			used, err := s.Usage(m.number, req.Limits[0], req)
			s.must(err)
			return fmt.Sprint(used)
		}
	case "members":
		return func(m *member) string { return fmt.Sprint(s.Members(m.number)) }
	case "ready":
		return func(m *member) string { return fmt.Sprint(s.Ready(m.number)) }
	case "keys":
		return func(m *member) string { return fmt.Sprint(stats(m).Keys) }
	case "transfers":
		return func(m *member) string { return fmt.Sprint(stats(m).Transfers) }
	case "drift":
		return func(m *member) string { return stats(m).Drift.Round(100 * time.Millisecond).String() }
	case "snapshot-bytes":
		return func(m *member) string { return fmt.Sprint(len(s.Snapshot(m.number))) }
	}
	s.must(fmt.Errorf("unknown step %q", what))
	return nil
}
