// Package routing reads the method, host and path of a request.
package routing

import "github.com/gossiplimit/gossiplimit/node/policy"

// CleanHost drops what routers ignore in a host.
func CleanHost(host string) string { return policy.CleanHost(host) }

// QueryValue returns the first value of a parameter in a query as it was sent, or "".
func QueryValue(query, name string) string { return policy.QueryValue(query, name) }
