// Package bench measures whole clusters: throughput and agreement, catching up,
// stalls, memory and a soak. Each scenario returns its figures, or an error if a
// count is wrong. None judges a time.
//
//	go test ./bench -run '^$' -bench . -timeout 30m
//
// With -short the scenarios are small, and -soak sets the length of the soak. The
// module in peers runs the same scenarios, and compares with other limiters. What
// this package exports is for that module, and may change in any release.
package bench
