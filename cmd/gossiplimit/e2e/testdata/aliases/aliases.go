// Package aliases builds while the public aliases of internal types keep their released form.
package aliases

import "github.com/gossiplimit/gossiplimit/node"

var (
	_ func(node.Reason) string = node.Reason.String
	_ func(node.Reason) bool   = node.Reason.Unavailable
	_ map[node.Reason]bool
)
