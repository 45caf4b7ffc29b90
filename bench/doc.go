// Package bench measures gossiplimit alone. Its benchmarks run real clusters, and fail if a
// count is wrong. None judges a time. The module in peers measures other limiters beside it, and
// the script run compares them all: see docs/performance.md.
//
// What this package exports is the simulated costs of a cluster, for the plots. It may change
// in any release.
package bench
