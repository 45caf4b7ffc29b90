// Package bench measures whole nodes on loopback: throughput and agreement, catching
// up, stalls, memory and a soak. Each scenario returns its figures, and an error if
// a count is wrong. None judges a time.
//
//	go test ./bench -run '^$' -bench . -timeout 30m
//
// The module in peers runs the same scenarios, and compares with other limiters.
package bench
