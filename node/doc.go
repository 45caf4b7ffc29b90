// Package node is a rate limiter that the instances of a service share, with no
// store and no leader. Each instance starts a [Node], and checks are answered in
// process from counters that the nodes exchange by gossip.
//
// A node with no peers is an exact local limiter. In a cluster, a node admits a small
// share of a limit by itself. Past that a check waits for one other node: the key's home.
// For n nodes whose answers come within 1.8 ms, one key is admitted at most
//
//	limit + max(limit/10, 2(n-1))
//
// times in a window. With slower answers, up to 125 ms, it is at most twice the limit. A
// rate below 20 is exact. Where peers are dead or cut off, the node goes on with what it
// knows: the overshoot grows, and no check fails. See [Config.MaxHold] for the waits.
//
// To check a request, use [Node.Allow] or [Node.Check], and to wait for room [Node.Wait]
// or [Node.WaitFor]. An operator has [Node.Status], [Node.Usage], [Node.Why], [Node.Reset],
// [Node.SetOverride] and [Node.SetPolicy].
//
// Several nodes can live in one process. The package has no global state.
package node
