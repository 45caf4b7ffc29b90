// Package node is a rate limiter that the instances of a service share, with no
// store and no leader. Each instance starts a [Node], and checks are answered in
// process from counters that the nodes exchange by gossip.
//
// A node with no peers is an exact local limiter. For n nodes whose round trip
// fits [Config.MaxHold], one key is admitted at most
//
//	limit + max(limit/10, n-1)
//
// times in a window, whatever the load, and the overshoot is taken off the next
// window. Where peers are slow, dead or cut off, the node goes on with what it
// knows: the overshoot grows, and no check fails or waits longer.
//
// Several nodes can live in one process. The package has no global state.
package node
