package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// TestScenarios plays the scripts in testdata/scenarios, whose README lists the
// steps. With -rewrite it records what happens in place of what is expected.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "../../testdata/scenarios", func(t *testing.T, path string) {
		if !strings.HasSuffix(path, ".txt") {
			return
		}
		s := &script{t: t}
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			s.out.Reset()
			if s.pos, s.args = d.Pos, d.CmdArgs; d.Cmd == "cluster" {
				s.start(d.Input)
				return ""
			}
			s.step(d.Cmd)
			for line := range strings.Lines(d.Input) {
				cmd, args, err := datadriven.ParseLine(strings.TrimSpace(line))
				s.must(err)
				s.args = args
				s.step(cmd)
			}
			return s.out.String()
		})
	})
}

// script is the state of a scenario.
type script struct {
	*Cluster
	t    *testing.T
	pos  string
	args []datadriven.CmdArg // those of this step that it has not read
	out  strings.Builder

	snapshots map[int][]byte
	replay    func()
	inFlight  []Outcome
	madeUp    int
}

func (s *script) must(err error) {
	if err != nil {
		s.t.Fatalf("%s: %v", s.pos, err)
	}
}

func (s *script) say(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

// text takes the argument name=value. Name "" takes the first bare word.
func (s *script) text(name, fallback string) string {
	i := slices.IndexFunc(s.args, func(a datadriven.CmdArg) bool { return a.Key == name || name == "" && len(a.Vals) == 0 })
	if i < 0 {
		return fallback
	}
	arg := s.args[i]
	if s.args = slices.Delete(s.args, i, i+1); len(arg.Vals) == 0 {
		return arg.Key
	}
	return arg.Vals[0]
}

func (s *script) number(name, fallback string) int {
	n, err := strconv.Atoi(s.text(name, fallback))
	s.must(err)
	return n
}

func (s *script) duration(name string) time.Duration {
	d, err := time.ParseDuration(s.text(name, "0"))
	s.must(err)
	return d
}

// nodes takes a number or a range such as 2-4. The default is every running node.
func (s *script) nodes(name string) (numbers []int) {
	first, last, _ := strings.Cut(s.text(name, ""), "-")
	if first == "" {
		for number := range s.Nodes() {
			if s.Running(number) {
				numbers = append(numbers, number)
			}
		}
		return numbers
	}
	from, err := strconv.Atoi(first)
	s.must(err)
	to, err := strconv.Atoi(cmp.Or(last, first))
	s.must(err)
	for ; from <= to; from++ {
		numbers = append(numbers, from)
	}
	return numbers
}

func (s *script) network() Network {
	return Network{
		Delay: s.duration("delay"), Jitter: s.duration("jitter"),
		Loss: float64(s.number("loss", "0")) / 100, Duplication: float64(s.number("duplication", "0")) / 100,
	}
}

func (s *script) start(policyText string) {
	cfg := Config{Nodes: s.number("nodes", "1"), MaxKeys: s.number("max-keys", "0"), Network: s.network()}
	cfg.ClusterSize = cfg.Nodes
	var err error
	cfg.Start, err = time.Parse(time.DateTime, strings.Replace(s.text("start", "2026-01-01T00:00:00"), "T", " ", 1))
	s.must(err)
	cfg.Policy, err = policy.Parse([]byte(policyText))
	s.must(err)
	s.Cluster, err = New(cfg)
	s.must(err)
	s.snapshots, s.inFlight = make(map[int][]byte), nil
	s.done()
}

func (s *script) done() {
	if len(s.args) > 0 {
		s.must(fmt.Errorf("unknown arguments %v", s.args))
	}
}

func (s *script) each(do func(number int)) {
	for _, number := range s.nodes("") {
		do(number)
	}
}

func (s *script) step(cmd string) {
	defer s.done()
	switch cmd {
	case "run":
		s.Run(s.duration(""))
	case "skip":
		s.Skip(s.duration(""))
	case "crash":
		s.each(s.Crash)
	case "stop":
		s.each(s.Stop)
	case "pause":
		s.each(s.Pause)
	case "resume":
		s.each(s.Resume)
	case "add":
		_, err := s.Add()
		s.must(err)
	case "save":
		s.each(func(number int) { s.snapshots[number] = s.Snapshot(number) })
	case "restart":
		s.each(func(number int) { s.must(s.Restart(number, s.snapshots[number])) })
	case "partition":
		s.Partition(s.nodes("")...)
	case "break":
		s.BreakLink(s.number("", ""), s.number("", ""))
	case "heal":
		s.Heal()
	case "network":
		s.SetNetwork(s.network())
	case "step-clock":
		by := s.duration("by")
		s.each(func(number int) { s.StepClock(number, by) })
	case "record":
		s.replay = s.Record()
	case "replay":
		s.replay()
	case "finish":
		for _, o := range s.inFlight {
			o.Finish()
		}
	case "send":
		s.send()
	case "deploy":
		s.deploy()
	default:
		s.show(cmd)
	}
}
