package node

import (
	"fmt"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
)

// NoStateDir is the [Config.StateDir] which says that budgets may be lost when every node stops.
const NoStateDir = "none"

func (c *Config) hasFolder() bool { return c.StateDir != "" && c.StateDir != NoStateDir }

// keepsState reports whether anything outlasts a stop of every node.
func (c *Config) keepsState() bool { return c.State != nil || c.hasFolder() }

// placeChosen reports whether the user has said where budgets are kept, if only nowhere.
func (c *Config) placeChosen() bool { return c.State != nil || c.StateDir != "" || c.Local }

// requirePlace refuses a policy with a budget, unless a place for it has been chosen. A budget
// that comes from a peer or a request cannot be refused, and is a problem in the status.
func (c *Config) requirePlace(p *compiled.Policy) error {
	if c.placeChosen() {
		return nil
	}
	for _, l := range p.Limits {
		for _, t := range l.Tiers {
			if !t.Unlimited && t.Rule.Budget() {
				return fmt.Errorf("limit %q is a budget, as its window is longer than a day, and a stop of every node would erase its usage. "+
					"Start the node with one of: -state-dsn-file FILE (Config.State) to keep it in PostgreSQL; "+
					"-state-dir FOLDER (Config.StateDir) to keep it on disk; -state-dir none to accept the loss", l.Name)
			}
		}
	}
	return nil
}

// KeepsState reports whether budgets, bans and overrides outlast a stop of every node, in
// Config.State or Config.StateDir.
func (n *Node) KeepsState() bool { return n.cfg.keepsState() }

// Gaps returns the times from which usage may be missing, oldest first. There is one when
// every node was killed after the last save, when the nodes started from old snapshots, and
// for as long as Config.State has not been read.
func (n *Node) Gaps() []Gap { return n.replica.Gaps(n.now()) }
