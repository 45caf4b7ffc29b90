// Package ops is what stands around checks: it sets their rules, watches their decisions,
// and answers operators.
//
//   - [Settings] decides which policy and overrides are in force, and makes the members agree.
//   - [Watcher] is shown the checks that have ended. It keeps their refusals, finds the hot
//     keys, and passes usage on to [Notices], which announces each mark once for the cluster.
//   - [Operator] reads and resets a client's usage, and says why it was refused.
//
// It guarantees that no check waits for a change of the settings, and that watching never
// changes a decision. What it remembers has a fixed most size, whatever the traffic, and
// holds no token, key or header's value.
//
// The package has no clock, socket, goroutine or file.
package ops
