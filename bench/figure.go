package bench

import "github.com/gossiplimit/gossiplimit/bench/internal/load"

// Figure is one result. Its name has its unit.
type Figure struct {
	Name  string
	Value float64
}

// Percentiles returns p50, p99 and p99.9, with names that begin with what.
func Percentiles(what string, t load.Times) []Figure {
	return []Figure{
		{what + " p50 µs", t.Micros(0.5)},
		{what + " p99 µs", t.Micros(0.99)},
		{what + " p99.9 µs", t.Micros(0.999)},
	}
}
