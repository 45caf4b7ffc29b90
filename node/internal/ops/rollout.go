package ops

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
)

// A node that starts with a new file changes the policy for all, as the first node of
// a deploy should. But it may be a canary that is soon stopped. So such a revision is
// tentative: it lapses when no member has that file, and what it displaced comes back.
const (
	// patience outlasts a quick restart of the last node with some file.
	patience = 10 * time.Second
	// editDocument keeps the last edit that a tentative revision displaced. An edit is a
	// change to a running cluster, which no member need have as its own.
	editDocument = "policy/edit"
	// maxEdit leaves room among the documents for the largest policy and all overrides.
	maxEdit = 1 << 20
)

// rollout is what a replica tracks of starts and stops.
type rollout struct {
	// lastRun is the version of the own policy before the node was restarted, if known.
	lastRun string
	// claim is the revision that this replica's start made, if any. A node with an old
	// file may overrule it before either has met the rest of the cluster.
	claim *revision
	// displaced is what stood before the revision in force, if that is tentative.
	displaced *revision
	// mostMembers is the largest cluster seen while a rollback was possible.
	mostMembers int

	rolledBack, abandoned, deployed spell
}

// spell is since when a condition has held without a break, or 0.
type spell int64

// lasts notes whether the condition holds now, and reports whether it has for long enough.
func (sp *spell) lasts(now int64, holds bool) bool {
	switch {
	case !holds:
		*sp = 0
	case *sp == 0:
		*sp = spell(now)
	}
	return holds && now-int64(*sp) >= int64(patience)
}

// Versions returns the versions of a peer's policy in force and of its own. Both are
// empty until it has answered.
func Versions(p gossip.PeerStats) (inForce, own string) {
	inForce, own, _ = strings.Cut(p.Note, " ")
	return inForce, own
}

func ownOf(p gossip.PeerStats) string {
	_, own := Versions(p)
	return own
}

// Recall takes what SettingsConfig.KeepOwn was given in the node's last run. Without it, a
// rollback is only noticed later.
func (s *Settings) Recall(lastRun string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastRun = lastRun
}

// startedAt is by the cluster's clock.
func (s *Settings) startedAt() int64 { return s.engine.Time(0) }

// wanted returns the revision that stands, given that this replica runs.
func (s *Settings) wanted(now int64) *revision {
	r := s.revision
	switch {
	case !s.settled:
		return s.revisionAtStart()
	case s.claim != nil && s.claim.At > r.At:
		return s.claim.merge(r)
	case r.Files[s.ownVersion].Lapsed == r.At:
		// Members that were cut off from this one took it for stopped.
		next := r.then(s.own.Marshal(), s.ownSource(), 0)
		next.Started = true
		next.Resumed = s.engine.Time(now)
		return next
	}
	return r
}

// revisionAtStart returns the revision that stands, given that the replica has
// started with its own policy.
func (s *Settings) revisionAtStart() *revision {
	r := s.revision
	seen := r != nil && r.knows(s.ownVersion)
	switch {
	case !seen:
	case s.ownVersion == r.LastFile:
		return r
	case s.lastRun == r.LastFile: // it had the cluster's file and now has an older one, so it was rolled back
	case r.lapsed(s.ownVersion): // the file was a trial, and is now tried again or deployed
	default:
		return r // it is a straggler
	}
	next := r.then(s.own.Marshal(), s.ownSource(), s.startedAt())
	next.Presumed = !seen
	next.Started = seen
	return next
}

// noteDisplaced keeps the revision that stood before, if a tentative one has ended it.
func (s *Settings) noteDisplaced(now int64, before *revision) {
	if before == nil || !s.revision.tentative() || before.Version == s.revision.Version {
		return
	}
	s.displaced = before
	if before.tentative() || len(before.text) > maxEdit {
		return
	}
	if edit := s.storedEdit(); edit == nil || edit.At < before.At {
		s.share(now, editDocument, before.marshal())
	}
}

func (s *Settings) storedEdit() *revision {
	edit, _ := storedRevision(s.engine.Document(editDocument)) // a damaged one is as none
	return edit
}

// Tick does what depends on time passing. The driver calls it at least once a second.
func (s *Settings) Tick(now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expireOverrides(now)
	if s.settled {
		s.watchRollback(now)
		s.watchAbandoned(now)
		s.watchDeployed(now)
	}
}

// Idle reports whether time can pass with no Tick, so that a simulation may skip ahead.
func (s *Settings) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rolledBack == 0 && s.abandoned == 0 && s.deployed == 0
}

func (s *Settings) allHaveOwn(peers []gossip.PeerStats) bool {
	return !slices.ContainsFunc(peers, func(p gossip.PeerStats) bool { return ownOf(p) != s.ownVersion })
}

// watchRollback tells a deploy of an earlier file from a straggler in a rollout, which
// look alike at first. It was a deploy if every member comes to have that file.
func (s *Settings) watchRollback(now int64) {
	r := s.revision
	if r.tentative() || s.ownVersion == r.LastFile || s.ownVersion == s.lastRun || s.startedAt() <= r.At {
		s.rolledBack, s.mostMembers = 0, 0
		return
	}
	peers := s.engine.Stats(now).Peers
	s.mostMembers = max(s.mostMembers, len(peers)+1)
	// A few nodes that are cut off from the rest agree too easily.
	agreed := 2*(len(peers)+1) >= s.mostMembers && s.allHaveOwn(peers)
	if !s.rolledBack.lasts(now, agreed) {
		return
	}
	s.rolledBack = 0
	s.cfg.Logger.Info("every member now has the same earlier policy of its own; rolling back to it", "version", s.ownVersion)
	if err := s.change(now, s.own, s.ownSource()); err != nil {
		s.cfg.Logger.Error("the rollback failed", "error", err)
	}
}

// watchAbandoned lets a tentative revision lapse once no member has its file. The wait
// begins when the last such member falls silent, but does not end while it is a member:
// it may be only this replica that cannot hear it.
func (s *Settings) watchAbandoned(now int64) {
	r := s.revision
	if !r.tentative() || r.Version == s.ownVersion {
		s.abandoned = 0
		return
	}
	peers := s.engine.Stats(now).Peers
	heard := slices.ContainsFunc(peers, func(p gossip.PeerStats) bool { return ownOf(p) == r.Version && !p.Silent })
	if !s.abandoned.lasts(now, !heard) || mayHave(peers, r.Version) {
		return
	}
	if earlier := s.fallback(peers); earlier != nil {
		s.lapse(now, earlier)
	}
}

// mayHave reports whether some peer has a file as its own, or has yet to say.
func mayHave(peers []gossip.PeerStats, file string) bool {
	return slices.ContainsFunc(peers, func(p gossip.PeerStats) bool { return ownOf(p) == file || ownOf(p) == "" && !p.Silent })
}

// fallback returns the latest of the stored edit and the members' files. It returns nil
// if that is a file which only peers have, and so is for them to publish.
func (s *Settings) fallback(peers []gossip.PeerStats) *revision {
	files, latest := s.revision.Files, s.ownVersion
	for _, p := range peers {
		if own := ownOf(p); cmp.Or(cmp.Compare(files[own].Last, files[latest].Last), cmp.Compare(own, latest)) > 0 {
			latest = own
		}
	}
	switch edit := s.storedEdit(); {
	case edit != nil && edit.At >= files[latest].Last:
		return edit
	case latest == s.ownVersion:
		return &revision{Version: latest, LastFile: latest, Source: s.ownSource(), Started: true, text: s.own.Marshal()}
	case s.displaced != nil && s.displaced.Version == latest:
		return s.displaced
	}
	return nil
}

func (s *Settings) lapse(now int64, earlier *revision) {
	s.cfg.Logger.Info("no member is left with the policy in force as its own; going back to the one before",
		"version", earlier.Version, "was", s.revision.Version)
	s.revision = s.revision.lapseTo(earlier, s.engine.Time(now))
	s.abandoned = 0
	s.displaced = nil
	s.share(now, policyDocument, s.revision.marshal())
	s.adopt(s.revision)
}

// watchDeployed forgets the displaced edit once every member has the file that displaced
// it, so that a rollback long afterwards does not revive it.
func (s *Settings) watchDeployed(now int64) {
	pending := s.displaced != nil && s.revision.Version == s.ownVersion
	if !s.deployed.lasts(now, pending && s.allHaveOwn(s.engine.Stats(now).Peers)) {
		return
	}
	s.displaced = nil
	s.deployed = 0
	if s.storedEdit() != nil {
		s.share(now, editDocument, nil)
	}
}
