package bench

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node/sim"
)

const trafficSeconds = 2

// Traffic is a steady load on a simulated cluster, with a limit that it never nears.
// Its bytes are before encryption and headers, and without the membership protocol.
type Traffic struct{ Nodes, Keys, Rate int }

// Run returns what a node sends each second.
func (t Traffic) Run() (bytes, packets float64, err error) {
	before, after, err := t.simulate(sim.Config{Nodes: t.Nodes})
	nodeSeconds := float64(trafficSeconds * t.Nodes)
	return float64(after.Bytes-before.Bytes) / nodeSeconds, float64(after.Packets-before.Packets) / nodeSeconds, err
}

func (t Traffic) simulate(cfg sim.Config) (before, after sim.Stats, err error) {
	s, err := newSimulation(cfg, t.Keys)
	if err != nil {
		return before, after, err
	}
	if err := s.load(t.Rate, time.Second); err != nil {
		return before, after, err
	}
	before = s.Stats()
	if err := s.load(trafficSeconds*t.Rate, trafficSeconds*time.Second); err != nil {
		return before, after, err
	}
	after = s.Stats()
	s.Run(time.Second)
	return before, after, s.agree()
}
