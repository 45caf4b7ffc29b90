// Package node is a rate limiter that the instances of a service share, with no
// store and no leader. Each instance starts a [Node], and checks are answered in
// process from counters that the nodes exchange by gossip.
//
// A node with no peers is an exact local limiter. In a cluster, a node admits a small
// share of a limit by itself. Past that a check waits, for at most [Config.MaxHold], for
// one other node: the key's home. For n nodes in one rack, one key is then admitted at most
//
//	limit + max(limit/10, n-1)
//
// times in a window, whatever other clients do, and the overshoot is taken off the next
// window. Across zones, a client that times its requests to the millisecond can make the
// n-1 twice that. A rate below 20 is exact. Where peers are slow, dead or cut off, the node
// goes on with what it knows: the overshoot grows, and no check fails or waits longer.
//
// Several nodes can live in one process. The package has no global state.
package node
