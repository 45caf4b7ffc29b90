package node

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// settings is what the members share beside counts: the policy and the overrides.
// A check never takes its lock.
type settings struct {
	inForce atomic.Pointer[PolicyInfo]
	unsaved signal // a change should reach the snapshot soon

	mu         sync.Mutex // guards the rest
	own        *policy.Compiled
	ownVersion string
	// lastRun is the version of the node's own policy before it was restarted, if known.
	lastRun string
	// settled says that the node has set its own policy against the cluster's.
	// From then on revision is not nil.
	settled  bool
	revision *revision
	// claim is the revision that the node's start made, if any. A node with an old
	// file may overrule it before either has met the rest of the cluster.
	claim *revision
	// refused is the version of the cluster's policy, if this node cannot take it.
	refused              string
	fileFault, peerFault error
	overrides            []decide.Override
}

// edit runs a change on top of the latest that is known.
func (n *Node) edit(change func() error) error {
	s := &n.settings
	s.mu.Lock()
	defer s.mu.Unlock()
	if n.closed.Load() {
		return ErrClosed
	}
	n.reconcile(true)
	return change()
}

// follow puts in force what has come from the peers or the snapshot.
func (n *Node) follow(settle bool) {
	n.settings.mu.Lock()
	defer n.settings.mu.Unlock()
	n.reconcile(settle)
}

// reconcile merges the engine's documents into the settings. Until the node
// settles it writes nothing, as it may not yet have heard from the cluster.
func (n *Node) reconcile(settle bool) {
	s, docs := &n.settings, n.engine.Documents()
	n.takeOverrides(docs)
	stored, err := storedRevision(docs)
	if err != nil {
		n.refuse("unreadable", err)
	} else if stored != nil {
		s.revision = s.revision.merge(stored)
	}
	wanted := s.revision
	if !s.settled {
		wanted = n.revisionAtStart()
	} else if s.claim != nil && s.claim.At > wanted.At {
		wanted = s.claim.merge(wanted)
	}
	if err == nil {
		n.adopt(wanted)
	}
	if !s.settled && !settle {
		return
	}
	if !s.settled && wanted != s.revision {
		s.claim = wanted
	}
	s.revision = wanted
	if wanted != stored && err == nil {
		if err := n.publish(wanted); err != nil {
			n.log.Error("the policy cannot be shared with the cluster", "error", err)
		}
	}
	if !s.settled {
		s.settled = true
		n.rememberOwn()
	}
}

func storedRevision(docs []engine.Document) (*revision, error) {
	if i := slices.IndexFunc(docs, func(d engine.Document) bool { return d.Name == policyDocument }); i >= 0 {
		return parseRevision(docs[i].Value)
	}
	return nil, nil
}

func (n *Node) publish(r *revision) error {
	return n.engine.Put(n.now(), policyDocument, r.marshal(), 0)
}

// adopt puts a revision in force, if this node can take its policy.
func (n *Node) adopt(r *revision) {
	s := &n.settings
	switch r.Version {
	case n.PolicyInfo().Version:
		n.enforce(n.decider.Load(), r)
	case s.refused:
	default:
		p, err := compileText(r.text)
		var d *decide.Decider
		if err == nil {
			d, err = n.accept(p)
		}
		if err != nil {
			n.refuse(r.Version, err)
			return
		}
		n.enforce(d, r)
	}
}

func compileText(text []byte) (*policy.Compiled, error) {
	p, err := policy.Parse(text)
	if err != nil {
		return nil, err
	}
	return p.Compile()
}

func (n *Node) refuse(version string, err error) {
	s := &n.settings
	if s.refused == version {
		return
	}
	s.refused, s.peerFault = version, err
	n.metrics.policies.WithLabelValues("bad_peer").Inc()
	n.log.Error("this node cannot take the cluster's policy; the old policy stays in force here",
		"error", err, "refused", version, "version", n.PolicyInfo().Version)
}

// change makes a policy the cluster's latest. The node is settled.
func (n *Node) change(p *policy.Compiled, source string) error {
	s := &n.settings
	d, err := n.accept(p)
	if err != nil {
		return err
	}
	next := s.revision.then(p.Marshal(), source, n.engine.Time(n.now()))
	if err := n.publish(next); err != nil {
		return errors.Join(errors.New("sharing the policy; remove some overrides"), err)
	}
	if s.revision = next; source != SourceAPI {
		n.setOwn(p)
	}
	if next.Version == n.PolicyInfo().Version {
		n.log.Info("policy set again, unchanged", "version", next.Version, "source", source)
	}
	n.enforce(d, next)
	s.unsaved.raise()
	return nil
}

func (n *Node) enforce(d *decide.Decider, r *revision) {
	s := &n.settings
	s.refused, s.peerFault = "", nil
	n.decider.Store(d)
	n.announce(PolicyInfo{Policy: d.Policy(), Version: r.Version, Source: r.Source, Changed: time.Unix(0, r.At).UTC()})
}

// announce tells callers, peers and the log of the policy in force and the node's own.
func (n *Node) announce(info PolicyInfo) {
	s := &n.settings
	info.OwnVersion = s.ownVersion
	old := s.inForce.Swap(&info)
	n.engine.SetNote(info.Version + " " + info.OwnVersion)
	if old == nil || old.Version == info.Version && old.OwnVersion == info.OwnVersion {
		return
	}
	s.unsaved.raise()
	if old.Version != info.Version {
		n.metrics.policies.WithLabelValues("applied").Inc()
		n.log.Info("policy changed", "version", info.Version, "was", old.Version, "source", info.Source)
	}
	if info.Version != info.OwnVersion {
		n.log.Warn("this node runs the cluster's policy, not its own, because that was changed later; SIGHUP puts its own in force",
			"version", info.Version, "source", info.Source, "own_version", info.OwnVersion, "own_file", n.cfg.PolicyFile)
	}
}

// followCluster keeps the settings in step. Before the node is ready it already
// takes the cluster's policy and blocks, since a large table is slow to come.
func (n *Node) followCluster() {
	ticker := time.NewTicker(min(watchEvery, n.cfg.rollbackAfter/4))
	defer ticker.Stop()
	var back rollback
	for {
		select {
		case <-n.changed:
			n.follow(false)
		case <-ticker.C:
			n.settings.mu.Lock()
			if n.expireOverrides(); n.settings.settled {
				back.look(n)
			}
			n.settings.mu.Unlock()
		case <-n.closing:
			return
		}
	}
}

// saveChanges snapshots soon after a change, so that a crash does not undo it.
func (n *Node) saveChanges(snapshot func()) {
	const pause = time.Second // a run of changes must not keep the disk busy
	for {
		select {
		case <-n.settings.unsaved:
			snapshot()
		case <-n.closing:
			return
		}
		select {
		case <-time.After(pause):
		case <-n.closing:
			return
		}
	}
}
