package node

import (
	"bytes"
	"errors"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// The values of [PolicyInfo.Source].
const (
	SourceFile = ops.SourceFile // some node's Config.PolicyFile
	SourceCode = ops.SourceCode // some node's Config.Policy
	SourceAPI  = ops.SourceAPI  // SetPolicy
)

// ErrPolicyChanged is returned by SetPolicy if another version than the expected
// one is in force.
var ErrPolicyChanged = ops.ErrPolicyChanged

// PolicyInfo returns the policy in force, with its version.
func (n *Node) PolicyInfo() PolicyInfo { return n.replica.Settings.Info() }

// SetPolicy puts a policy in force on every member. It stands until the next
// change, whether that is by a file or by this method. If ifVersion is not empty,
// it must be the version in force on this node.
func (n *Node) SetPolicy(p *policy.Policy, ifVersion string) (PolicyInfo, error) {
	if p == nil {
		return PolicyInfo{}, errors.New("no policy was given")
	}
	ready, err := compiled.Compile(p)
	if err == nil {
		err = n.cfg.requirePlace(ready)
	}
	if err != nil {
		return PolicyInfo{}, err
	}
	if n.closed.Load() {
		return PolicyInfo{}, ErrClosed
	}
	return n.replica.Settings.Set(n.now(), ready, ifVersion)
}

// ReloadPolicy puts the node's own policy in force on every member, even if it is
// unchanged: the file as it is now, or Config.Policy as it was at Start. After an
// error, which is also logged, the old policy stays. Call it on SIGHUP.
func (n *Node) ReloadPolicy() error {
	if n.file.regular {
		p, fault := n.file.compile(n.file.read(new(bytes.Buffer)))
		return n.takeFile(p, fault, true)
	}
	if n.closed.Load() {
		return ErrClosed
	}
	return n.replica.Settings.Reload(n.now())
}

func (n *Node) takeFile(p *compiled.Policy, fault error, force bool) error {
	if n.closed.Load() {
		return ErrClosed
	}
	if fault == nil {
		fault = n.cfg.requirePlace(p)
	}
	return n.replica.Settings.TakeFile(n.now(), p, fault, force)
}

func (n *Node) ownPolicy() (*compiled.Policy, error) {
	if n.cfg.Policy != nil {
		return compiled.Compile(n.cfg.Policy)
	}
	if n.cfg.PolicyFile == "" { // the node is local
		return compiled.Compile(&policy.Policy{CallSiteLimits: true})
	}
	return n.file.open(n.cfg.PolicyFile)
}
