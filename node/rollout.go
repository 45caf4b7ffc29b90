package node

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// ownVersionFile, in the state folder, holds the version of the node's own policy.
	ownVersionFile = "own-policy-version"
	// defaultRollbackAfter outlasts a quick restart of the last node with a newer file.
	defaultRollbackAfter = 10 * time.Second
)

// startedAt is by the cluster's clock.
func (n *Node) startedAt() int64 { return n.engine.Time(0) }

// revisionAtStart returns the revision that stands, given that the node has
// started with its own policy.
func (n *Node) revisionAtStart() *revision {
	s := &n.settings
	r := s.revision
	seen := r != nil && r.knows(s.ownVersion)
	// A node that had the cluster's file, and now has an older one, was rolled back.
	if seen && (s.ownVersion == r.LastFile || s.lastRun != r.LastFile) {
		return r
	}
	next := r.then(s.own.Marshal(), n.ownSource(), n.startedAt())
	next.Presumed = !seen
	return next
}

func (n *Node) setOwn(p *policy.Compiled) {
	s := &n.settings
	s.own, s.ownVersion = p, versionOf(p.Marshal())
	if s.settled {
		n.rememberOwn()
	}
}

// recallOwn reads what rememberOwn wrote in the last run. Without it, a rollback
// is only noticed later.
func (n *Node) recallOwn() {
	if n.stateDir != nil {
		data, _ := os.ReadFile(filepath.Join(n.cfg.StateDir, ownVersionFile))
		n.settings.lastRun = string(data)
	}
}

func (n *Node) rememberOwn() {
	if n.stateDir == nil {
		return
	}
	if err := os.WriteFile(filepath.Join(n.cfg.StateDir, ownVersionFile), []byte(n.settings.ownVersion), 0o600); err != nil {
		n.log.Warn("cannot note the policy's version in -state-dir; a rollback by restart will take longer to notice", "error", err)
	}
}

// noteVersions returns the versions of a peer's policy in force and of its own.
// Both are empty until it has answered.
func noteVersions(p engine.PeerStats) (inForce, own string) {
	inForce, own, _ = strings.Cut(p.Note, " ")
	return inForce, own
}

// rollback tells a deploy of an earlier file from a straggler in a rollout, which
// look alike at first. It was a deploy if every member comes to have that file.
type rollback struct {
	agreedSince int64
	mostMembers int
}

// look is called with the settings locked.
func (b *rollback) look(n *Node) {
	s := &n.settings
	if s.ownVersion == s.revision.LastFile || s.ownVersion == s.lastRun || n.startedAt() <= s.revision.At {
		*b = rollback{}
		return
	}
	peers := n.engine.Stats(n.now()).Peers
	b.mostMembers = max(b.mostMembers, len(peers)+1)
	// A few nodes that are cut off from the rest agree too easily.
	agreed := 2*(len(peers)+1) >= b.mostMembers && !slices.ContainsFunc(peers, func(p engine.PeerStats) bool {
		_, own := noteVersions(p)
		return own != s.ownVersion
	})
	switch {
	case !agreed:
		b.agreedSince = 0
	case b.agreedSince == 0:
		b.agreedSince = n.now()
	case n.since(b.agreedSince) >= n.cfg.rollbackAfter:
		b.agreedSince = 0
		n.log.Info("every member now has the same earlier policy of its own; rolling back to it", "version", s.ownVersion)
		if err := n.change(s.own, n.ownSource()); err != nil {
			n.log.Error("the rollback failed", "error", err)
		}
	}
}
