package accuracy

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// tuned is the size of cluster that has figures to meet beyond the guarantee.
const tuned = 20

// Trial is a cluster to run workloads on.
type Trial struct {
	Nodes   int
	Network Network
	// Seed draws the requests, the faults and the network's delays.
	Seed uint64
	// MaxHold is as in node.Config: zero is the default.
	MaxHold time.Duration
}

// Score compares a cluster with one node. A client is honest if one node refuses it
// nothing, and otherwise greedy.
type Score struct {
	workload Workload
	// wronged, held and slow are the parts of the honest checks that were refused, that
	// waited, and that waited over 2 ms. longest is their longest wait.
	wronged, held, slow float64
	longest             time.Duration
	// overRate is the most by which any client's peak passed both the limit and its peak on
	// one node, and overSlots the most by which its requests in flight passed the slots.
	overRate, overSlots int
	// greedy is what the greedy clients got, over what one node gives them.
	greedy float64
	// packets is how many each node sent a second, the sync included.
	packets float64

	// Misses names the figures that fall short.
	Misses []string
}

// Heading is the line above scores.
const Heading = "workload       wrongly refused     worst peak   greedy got  honest held  over 2 ms   longest  packets/s"

func (s Score) String() string {
	var peaks []string
	if w := s.workload; w.amount > 0 {
		peaks = append(peaks, fmt.Sprintf("%d+%d", w.amount, s.overRate))
	}
	if w := s.workload; w.slots > 0 {
		peaks = append(peaks, fmt.Sprintf("%d+%d", w.slots, s.overSlots))
	}
	row := fmt.Sprintf("%-14s %14.3f%% %14s %11.0f%% %11.1f%% %9.3f%% %9v %10.0f", s.workload.Name, 100*s.wronged,
		strings.Join(peaks, ", "), 100*s.greedy, 100*s.held, 100*s.slow, s.longest.Round(100*us), s.packets)
	if len(s.Misses) > 0 {
		row += "  short: " + strings.Join(s.Misses, " ")
	}
	return row
}

// Run scores one workload.
func (t Trial) Run(w Workload) (Score, error) {
	all, clients := w.arrivals(dice{rand.New(rand.NewPCG(t.Seed, 0))}, t.Nodes)
	exact, err := Trial{Nodes: 1, Seed: t.Seed}.play(w, all, clients)
	if err != nil {
		return Score{}, err
	}
	got, err := t.play(w, all, clients)
	if err != nil {
		return Score{}, err
	}

	s := Score{workload: w, packets: float64(got.packets) / w.length.Seconds() / float64(t.Nodes)}
	var honest tally
	var due, given int // to the greedy
	for i := range clients {
		e, g := &exact.clients[i], &got.clients[i]
		if e.refused == 0 {
			honest.sent += g.sent
			honest.refused += g.refused
			honest.held += g.held
			honest.slow += g.slow
			s.longest = max(s.longest, g.longest)
		} else {
			due += len(e.admitted)
			given += len(g.admitted)
		}
		if w.amount > 0 {
			s.overRate = max(s.overRate, g.peak(w.window)-max(w.amount, e.peak(w.window)))
		}
		s.overSlots = max(s.overSlots, g.mostFlying-w.slots)
	}
	part := func(checks int) float64 { return float64(checks) / float64(max(1, honest.sent)) }
	s.wronged, s.held, s.slow = part(honest.refused), part(honest.held), part(honest.slow)
	s.greedy = float64(given+1) / float64(due+1)
	s.Misses = t.misses(w, s)
	return s, nil
}

func (t Trial) misses(w Workload, s Score) (names []string) {
	miss := func(name string, missed bool) {
		if missed {
			names = append(names, name)
		}
	}
	miss("refused", s.wronged > t.mayWrong())
	miss("peak", s.overRate > t.mayExceed(w, w.amount) || s.overSlots > t.mayExceed(w, w.slots))
	if t.Nodes != tuned || w.timed {
		return names
	}
	miss("greedy", w.slots == 0 && (s.greedy < 0.95 || s.greedy > 1.05))
	miss("held", t.Network.fast && s.held > w.mayWait)
	miss("slow", s.slow > t.mayBeSlow(w))
	miss("packets", w.Name == "public-api" && s.packets > 2500)
	return names
}

// mayWrong is the part of the honest checks that may be refused.
func (t Trial) mayWrong() float64 {
	if t.Network.rough() {
		return 0.002
	}
	return 0.0001
}

// mayExceed is by how much a client's peak may pass a limit.
func (t Trial) mayExceed(w Workload, limit int) int {
	switch {
	case t.Network.crash: // a home is lost, with what it had not yet sent
		return limit
	case limit < 20:
		return 0
	case t.Network.rough(), w.timed && !t.Network.fast:
		return limit
	case w.timed, t.Nodes != tuned:
		return max(limit/10, 2*(t.Nodes-1))
	}
	return max(limit/10, 5)
}

// mayBeSlow is the part of the honest checks that may wait over 2 ms.
func (t Trial) mayBeSlow(w Workload) float64 {
	switch {
	case t.Network.fast && w.Name == "public-api":
		return 0.0001
	case t.Network.fast:
		return 0.001
	case w.mayWait <= 0.05: // its clients are far from their limits
		return 0.01
	}
	return 1
}
