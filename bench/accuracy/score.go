package accuracy

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/node/sim"
)

// Networks returns the networks by name: one rack, and three zones with round trips of
// 1.0 to 1.4 ms between them.
func Networks() map[string]sim.Network {
	return map[string]sim.Network{
		"rack":  {Delay: 250 * time.Microsecond},
		"zones": {Delay: 150 * time.Microsecond, Jitter: 200 * time.Microsecond, Zones: 3, ZoneDelay: 500 * time.Microsecond},
	}
}

// Trial is a cluster to run workloads on.
type Trial struct {
	// Config needs Nodes. Its Seed also draws the requests, and its Policy is ignored.
	sim.Config
	// Kill kills one node half way.
	Kill bool
}

// Score compares a cluster with one node. A client is honest if one node refuses it
// nothing, and otherwise greedy.
type Score struct {
	Name            string
	ChecksPerSecond float64
	// Wronged and Held are the parts of the honest checks that were refused, and that waited.
	Wronged, Held float64
	// Excess is the most by which any client's peak passed both Limit and its peak on one node.
	Limit, Excess int
	// Greedy is what the greedy clients got, over what one node gives them.
	Greedy  float64
	Longest time.Duration
	// Packets is how many each node sent a second, the sync included.
	Packets float64
	// Misses names the figures that fall short.
	Misses []string
}

// Heading is the line above scores.
const Heading = "workload        checks/s  wrongly refused     worst peak   greedy got  honest held   longest  packets/s"

func (s Score) String() string {
	row := fmt.Sprintf("%-14s %9.0f %15.3f%% %14s %11.0f%% %11.1f%% %9v %10.0f", s.Name, s.ChecksPerSecond, 100*s.Wronged,
		fmt.Sprintf("%d+%d", s.Limit, s.Excess), 100*s.Greedy, 100*s.Held, s.Longest.Round(10*time.Microsecond), s.Packets)
	if len(s.Misses) > 0 {
		row += "  short: " + strings.Join(s.Misses, " ")
	}
	return row
}

// Run scores one workload.
func (t Trial) Run(w Workload) (Score, error) {
	all, clients := w.arrivals(rand.New(rand.NewPCG(t.Seed, 0)), t.Nodes)
	exact, err := w.run(sim.Config{Nodes: 1}, false, all, clients)
	if err != nil {
		return Score{}, err
	}
	got, err := w.run(t.Config, t.Kill, all, clients)
	if err != nil {
		return Score{}, err
	}
	s := Score{
		Name: w.Name, ChecksPerSecond: float64(len(all)) / w.length.Seconds(), Limit: w.amount,
		Longest: got.longest, Packets: float64(got.packets) / w.length.Seconds() / float64(t.Nodes),
	}
	var honest, wronged, held, due, given int
	for i := range clients {
		e, g := &exact.clients[i], &got.clients[i]
		if e.refused == 0 {
			honest, wronged, held = honest+g.sent, wronged+g.refused, held+g.held
		} else {
			due, given = due+len(e.admitted), given+len(g.admitted)
		}
		s.Excess = max(s.Excess, g.peak(w.window)-max(w.amount, e.peak(w.window)))
	}
	s.Wronged, s.Held = float64(wronged)/float64(max(1, honest)), float64(held)/float64(max(1, honest))
	s.Greedy = float64(given+1) / float64(due+1)
	s.Misses = t.misses(w, s)
	return s, nil
}

func (t Trial) misses(w Workload, s Score) (names []string) {
	miss := func(name string, missed bool) {
		if missed {
			names = append(names, name)
		}
	}
	miss("refused", s.Wronged > 1e-4)
	miss("peak", s.Excess > max(w.amount/10, t.Nodes-1))
	miss("greedy", t.Nodes == 20 && (s.Greedy < 0.95 || s.Greedy > 1.05))
	miss("held", t.Nodes == 20 && s.Held > w.mayWait)
	miss("longest", s.Longest > max(2*ms, t.MaxHold))
	miss("packets", t.Nodes == 20 && w.Name == "public-api" && s.Packets > 2000)
	return names
}
