package bench

import (
	"runtime"
	"time"

	"github.com/gossiplimit/gossiplimit/node/sim"
)

// Memory finds the heap that a key takes on each node of a simulated cluster, under
// the default algorithm and a limit for each minute.
//
// The table grows by pages, whose slack would swamp a small one, and a large one
// takes minutes to keep busy. So a key's first cost is measured with Keys keys, and
// its growth from there with BusyKeys.
type Memory struct {
	Nodes, Keys, BusyKeys int
	// PerMinute is how many checks a busy key gets, from the nodes in turn. Twelve
	// times Nodes puts every node in every slice of the window.
	PerMinute int
}

// Once returns the bytes of a key that one node has spent on once.
func (m Memory) Once() (float64, error) {
	s, err := newSimulation(sim.Config{Nodes: m.Nodes}, m.Keys)
	if err != nil {
		return 0, err
	}
	empty := s.perKey()
	if err := s.load(m.Keys, 2*time.Second); err != nil {
		return 0, err
	}
	s.rest()
	return s.perKey() - empty, s.agree()
}

// Growth returns the bytes that a key gains from being busy for over a minute: under
// the load, and 6 s after it, when the batches that were kept for repair have gone.
func (m Memory) Growth() (loaded, rested float64, err error) {
	s, err := newSimulation(sim.Config{Nodes: m.Nodes}, m.BusyKeys)
	if err != nil {
		return 0, 0, err
	}
	defer runtime.KeepAlive(s)
	if err := s.load(m.BusyKeys, time.Second); err != nil {
		return 0, 0, err
	}
	s.rest()
	once := s.perKey()
	// Counts can be compared only before any has left the window.
	const first, second = 40, 30
	if err := s.load(m.BusyKeys*m.PerMinute*first/60, first*time.Second); err != nil {
		return 0, 0, err
	}
	s.Run(300 * time.Millisecond)
	if err := s.agree(); err != nil {
		return 0, 0, err
	}
	if err := s.load(m.BusyKeys*m.PerMinute*second/60, second*time.Second); err != nil {
		return 0, 0, err
	}
	loaded = s.perKey() - once
	s.rest()
	return loaded, s.perKey() - once, nil
}
