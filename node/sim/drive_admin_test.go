package sim

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// These are an operator's calls on one node. Those that return an error give
// [node.ErrClosed] for a node that is not [Cluster.Running]. None waits for a plan source.

// operate does some work on a node that takes it.
func (c *Cluster) operate(number int, work func(r *replica.Replica, now int64) error) (err error) {
	if !c.Running(number) {
		return node.ErrClosed
	}
	m := c.members[number]
	m.do(func() { err = work(m.replica, m.now()) })
	return err
}

// UsageOf is [node.Node.Usage].
func (c *Cluster) UsageOf(number int, limit string, of node.Subject) (all []node.Usage, err error) {
	err = c.operate(number, func(r *replica.Replica, now int64) error {
		all, err = r.Operator.Usage(context.Background(), now, limit, of, append(r.Gaps(now), r.OwnGaps(now)...))
		return err
	})
	return all, err
}

// SetOverride is [node.Node.SetOverride], and returns the override's ID.
func (c *Cluster) SetOverride(number int, of node.Subject, o node.Override, lasts time.Duration) (id string, err error) {
	err = c.operate(number, func(r *replica.Replica, now int64) error {
		set, err := r.Settings.SetOverride(context.Background(), now, of, o, lasts)
		if err == nil {
			id = set.ID
		}
		return err
	})
	return id, err
}

// RemoveOverride is [node.Node.RemoveOverride].
func (c *Cluster) RemoveOverride(number int, id string) error {
	return c.operate(number, func(r *replica.Replica, now int64) error { return r.Settings.RemoveOverride(now, id) })
}

// Overrides is [node.Node.Overrides].
func (c *Cluster) Overrides(number int) []node.ActiveOverride {
	m := c.members[number]
	return m.replica.Settings.Overrides(m.now())
}

func compile(p *policy.Policy) (*compiled.Policy, error) {
	if p == nil {
		return nil, errors.New("no policy was given")
	}
	return compiled.Compile(p)
}

// SetPolicy is [node.Node.SetPolicy].
func (c *Cluster) SetPolicy(number int, p *policy.Policy, ifVersion string) error {
	ready, err := compile(p)
	if err != nil {
		return err
	}
	return c.operate(number, func(r *replica.Replica, now int64) error {
		_, err := r.Settings.Set(now, ready, ifVersion)
		return err
	})
}

// EditPolicy changes a running node's own policy, as an edit of its file does. After an
// error the node has the problem bad_policy_file.
func (c *Cluster) EditPolicy(number int, p *policy.Policy) error {
	return c.operate(number, func(r *replica.Replica, now int64) error {
		ready, fault := compile(p)
		err := r.Settings.TakeFile(now, ready, fault, false)
		if err == nil {
			c.members[number].own = ready
		}
		return err
	})
}

// ReloadPolicy is [node.Node.ReloadPolicy].
func (c *Cluster) ReloadPolicy(number int) error {
	return c.operate(number, func(r *replica.Replica, now int64) error { return r.Settings.Reload(now) })
}

// PolicyInfo is [node.Node.PolicyInfo].
func (c *Cluster) PolicyInfo(number int) node.PolicyInfo {
	return c.members[number].replica.Settings.Info()
}

// Problems returns those that [node.Node.Status] would show.
func (c *Cluster) Problems(number int) []node.Problem {
	m := c.members[number]
	return m.replica.Diagnose(m.figures())
}

// Decisions returns the Limits of [node.Node.Status].
func (c *Cluster) Decisions(number int) []node.LimitStatus {
	return c.members[number].replica.Operator.Decisions()
}

// Mistakes returns what gossiplimit_mistakes_total would show for a node, of each kind that it has met.
func (c *Cluster) Mistakes(number int) map[string]uint64 {
	counts := c.members[number].replica.Mistakes.Counts()
	maps.DeleteFunc(counts, func(_ string, n uint64) bool { return n == 0 })
	return counts
}
