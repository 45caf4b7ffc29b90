package bench

import "time"

// Suite is every scenario at one scale.
type Suite struct {
	Throughput Throughput
	CatchUp    CatchUp
	Stalls     Stalls
	Memory     Memory
	Soak       Soak
}

// Full returns the scale at which figures are published.
func Full() Suite {
	return Suite{
		Throughput{Nodes: 20, Keys: 100_000, Rate: 50_000, Duration: 10 * time.Second},
		CatchUp{Keys: 1_000_000, Rate: 10_000},
		Stalls{Keys: 1_000_000, Rate: 25_000, Duration: 20 * time.Second},
		Memory{Nodes: 20, Keys: 100_000, BusyKeys: 4000, PerMinute: 12 * 20},
		Soak{Nodes: 5, Rate: 10_000, Duration: 10 * time.Minute},
	}
}

// Quick returns a scale that shows only that the scenarios work.
func Quick() Suite {
	return Suite{
		Throughput{Nodes: 20, Keys: 2000, Rate: 2000, Duration: 3 * time.Second},
		CatchUp{Keys: 50_000, Rate: 2000},
		Stalls{Keys: 20_000, Rate: 2000, Duration: 3 * time.Second},
		Memory{Nodes: 20, Keys: 15_000, BusyKeys: 200, PerMinute: 12 * 20},
		Soak{Nodes: 3, Rate: 1000, Duration: 4 * time.Second},
	}
}
