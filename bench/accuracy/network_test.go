package accuracy

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node/sim"
)

// Network is the links between the nodes, and what befalls the nodes on them.
type Network struct {
	Name  string
	Links sim.Network

	fast   bool          // every answer can come within 2 ms
	freeze time.Duration // each node stops for so long, about every two seconds
	crash  bool          // the last node is killed half way
}

// Zones returns three zones, with round trips of 1.0 to 1.4 ms between them.
func Zones() sim.Network {
	return sim.Network{Delay: 150 * us, Jitter: 200 * us, Zones: 3, ZoneDelay: 500 * us}
}

// Networks returns every network, from the kindest.
func Networks() []Network {
	cloud := sim.Network{Delay: 150 * us, Jitter: ms, Zones: 3, ZoneDelay: 800 * us, Loss: 0.001}
	lossy := Zones()
	lossy.Loss = 0.03
	return []Network{
		{Name: "rack", Links: sim.Network{Delay: 250 * us}, fast: true},
		{Name: "zones", Links: Zones(), fast: true},
		{Name: "cloud", Links: cloud},
		{Name: "far", Links: sim.Network{Delay: 5 * ms, Jitter: ms}},
		{Name: "lossy", Links: lossy},
		{Name: "pauses", Links: Zones(), freeze: 20 * ms},
		{Name: "throttled", Links: Zones(), freeze: 100 * ms}, // as under a CPU limit
		{Name: "crash", Links: Zones(), crash: true},
	}
}

// rough reports whether nodes stop for long enough that requests pile up, or homes move.
func (n Network) rough() bool { return n.crash || n.freeze >= 100*ms }
