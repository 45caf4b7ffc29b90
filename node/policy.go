package node

import (
	"errors"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// ReloadPolicy reads the policy file again and puts it in force.
func (n *Node) ReloadPolicy() error { return n.loadPolicy() }

// loadPolicy puts the Config's policy in force.
func (n *Node) loadPolicy() error {
	p := n.cfg.Policy
	if p == nil {
		var err error
		if p, err = policy.Load(n.cfg.PolicyFile); err != nil {
			return err
		}
	}
	compiled, err := p.Compile()
	if err != nil {
		return err
	}
	if n.cfg.AcceptPolicy != nil {
		if err := n.cfg.AcceptPolicy(compiled); err != nil {
			return err
		}
	}
	d, err := n.newDecider(compiled, nil)
	if err == nil {
		n.decider.Store(d)
	}
	return err
}

func (n *Node) newDecider(p *policy.Compiled, overrides []decide.Override) (*decide.Decider, error) {
	cfg := decide.Config{
		Engine: n.engine, Policy: p, OnPartition: n.cfg.OnPartition, Overrides: overrides, Previous: n.decider.Load(),
	}
	if n.plans != nil {
		cfg.Accounts = n.plans.Lookup
	}
	d, err := decide.New(cfg)
	if err == nil && d.NeedsClusterSize() && n.cfg.ClusterSize == 0 {
		return nil, errors.New("the policy's on_partition needs -cluster-size, the number of nodes there should be")
	}
	return d, err
}
