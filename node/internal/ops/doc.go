// Package ops is what stands around checks: it sets their rules, watches their decisions,
// and answers operators.
//
//   - [Settings] decides which policy and overrides are in force, and makes the members agree.
//   - [Notices] finds the marks that usage has crossed, and announces each once for the cluster.
//   - [Operator] keeps the refusals, reads and resets a client's usage, and ranks the clients.
//
// It guarantees that no check waits for a change of the settings, and that watching never
// changes a decision. What it remembers has a fixed most size, whatever the traffic, and
// holds no token, key or header's value.
//
// The package has no clock, socket, goroutine or file.
package ops
