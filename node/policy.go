package node

import (
	"errors"
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// The values of [PolicyInfo.Source].
const (
	SourceFile = "file" // some node's Config.PolicyFile
	SourceCode = "code" // some node's Config.Policy
	SourceAPI  = "api"  // SetPolicy
)

// ErrPolicyChanged is returned by SetPolicy if another version than the expected
// one is in force.
var ErrPolicyChanged = errors.New("the policy has changed since it was read")

// PolicyInfo is the policy in force on a node, and where it came from.
type PolicyInfo struct {
	Policy *policy.Compiled `json:"-"`
	// Version is a digest of the policy's meaning, so comments and layout do not
	// alter it.
	Version string    `json:"version"`
	Source  string    `json:"source"`
	Changed time.Time `json:"changed,omitzero"`
	// OwnVersion is that of the node's own file, or of its policy in code.
	OwnVersion string `json:"own_version"`
}

// PolicyInfo returns the policy in force, with its version.
func (n *Node) PolicyInfo() PolicyInfo { return *n.settings.inForce.Load() }

// SetPolicy puts a policy in force on every member. It stands until the next
// change, whether that is by a file or by this method. If ifVersion is not empty,
// it must be the version in force on this node.
func (n *Node) SetPolicy(p *policy.Policy, ifVersion string) (PolicyInfo, error) {
	if p == nil {
		return PolicyInfo{}, errors.New("no policy was given")
	}
	compiled, err := p.Compile()
	if err != nil {
		return PolicyInfo{}, err
	}
	var info PolicyInfo
	err = n.edit(func() error {
		if current := n.PolicyInfo().Version; ifVersion != "" && ifVersion != current {
			return fmt.Errorf("%w: its version is now %s", ErrPolicyChanged, current)
		}
		err := n.change(compiled, SourceAPI)
		info = n.PolicyInfo()
		return err
	})
	if err != nil {
		return PolicyInfo{}, err
	}
	return info, nil
}

// ReloadPolicy puts the node's own policy in force on every member, even if it is
// unchanged: the file as it is now, or Config.Policy as it was at Start. After an
// error, which is also logged, the old policy stays. Call it on SIGHUP.
func (n *Node) ReloadPolicy() error {
	if n.file.watched {
		data, err := n.file.read()
		return n.takeFile(data, err, true)
	}
	return n.edit(func() error { return n.change(n.settings.own, n.ownSource()) })
}

// takeFile acts on the result of reading the file. Unless it is forced, a file is
// a change only if it is news both to this node and to the cluster: the second
// node to get a ConfigMap must not undo what was done since the first got it.
func (n *Node) takeFile(data []byte, readErr error, force bool) error {
	compiled, err := n.file.compile(data, readErr)
	return n.edit(func() error {
		s := &n.settings
		if err == nil {
			version := versionOf(compiled.Marshal())
			if force || version != s.ownVersion && version != s.revision.LastFile {
				err = n.change(compiled, SourceFile)
			} else {
				n.setOwn(compiled)
				n.announce(n.PolicyInfo())
			}
		}
		if s.fileFault = err; err != nil {
			n.metrics.policies.WithLabelValues("bad_file").Inc()
			n.log.Error("the policy file is refused; the old policy stays in force", "error", err, "version", n.PolicyInfo().Version)
		}
		return err
	})
}

func (n *Node) ownSource() string {
	if n.cfg.PolicyFile != "" {
		return SourceFile
	}
	return SourceCode
}

// loadPolicy puts the Config's policy in force, until the cluster's is known.
func (n *Node) loadPolicy() (err error) {
	var own *policy.Compiled
	if n.cfg.Policy != nil {
		own, err = n.cfg.Policy.Compile()
	} else {
		own, err = n.file.open(n.cfg.PolicyFile)
	}
	if err != nil {
		return err
	}
	d, err := n.accept(own)
	if err != nil {
		return err
	}
	n.setOwn(own)
	n.enforce(d, n.revisionAtStart())
	return nil
}

// accept prepares a policy, unless the program or the node's flags rule it out.
func (n *Node) accept(p *policy.Compiled) (*decide.Decider, error) {
	if n.cfg.AcceptPolicy != nil {
		if err := n.cfg.AcceptPolicy(p); err != nil {
			return nil, err
		}
	}
	return n.newDecider(p, n.settings.overrides)
}

func (n *Node) newDecider(p *policy.Compiled, overrides []decide.Override) (*decide.Decider, error) {
	cfg := decide.Config{
		Engine: n.engine, Policy: p, OnPartition: n.cfg.OnPartition, Overrides: overrides, Previous: n.decider.Load(),
	}
	if n.plans != nil {
		cfg.Accounts, cfg.Now = n.plans.Lookup, n.now
	}
	d, err := decide.New(cfg)
	if err == nil && d.NeedsClusterSize() && n.cfg.ClusterSize == 0 {
		return nil, errors.New("the policy's on_partition needs -cluster-size, the number of nodes there should be")
	}
	return d, err
}
