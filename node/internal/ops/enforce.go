package ops

import (
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
)

// adopt puts a revision in force, if this replica can take its policy.
func (s *Settings) adopt(r *revision) {
	switch r.Version {
	case s.Info().Version:
		s.enforce(s.Rules(), r)
	case s.refused:
	default:
		rules, err := s.acceptText(r)
		if err != nil {
			s.refuse(r.Version, err)
			return
		}
		s.enforce(rules, r)
	}
}

func (s *Settings) acceptText(r *revision) (*check.Rules, error) {
	if r.Version == s.ownVersion {
		return s.accept(s.own)
	}
	p, err := compiled.Parse(r.text)
	if err != nil {
		return nil, err
	}
	return s.accept(p)
}

// accept prepares a policy, unless the program or the node's flags rule it out.
func (s *Settings) accept(p *compiled.Policy) (*check.Rules, error) {
	rules, err := s.prepare(p, s.kept)
	if err == nil && s.cfg.Accept != nil {
		err = s.cfg.Accept(p)
	}
	return rules, err
}

func (s *Settings) prepare(p, kept *compiled.Policy) (*check.Rules, error) {
	return check.New(s.cfg.Check, check.Sources{Policy: p, Own: kept, Previous: s.Rules()})
}

func (s *Settings) refuse(version string, err error) {
	if s.refused == version {
		return
	}
	s.refused = version
	s.stats.PeerFault = err
	s.stats.BadPeers++
	s.cfg.Logger.Error("this node cannot take the cluster's policy; the old policy stays in force here",
		"error", err, "refused", version, "version", s.Info().Version)
}

func (s *Settings) enforce(rules *check.Rules, r *revision) {
	s.refused = ""
	s.stats.PeerFault = nil
	s.rules.Store(s.keepOwnLimits(rules, r))
	s.announce(api.PolicyInfo{Policy: rules.Policy(), Version: r.Version, Source: r.Source, Changed: time.Unix(0, max(r.At, r.Resumed)).UTC()})
}

// keepOwnLimits returns the rules for a revision. While another node's file is in
// force, this node's program may still name limits that only its own policy has.
func (s *Settings) keepOwnLimits(rules *check.Rules, r *revision) *check.Rules {
	var kept *compiled.Policy
	if r.LastFile != s.ownVersion {
		kept = s.own
	}
	if kept == s.kept {
		return rules
	}
	next, err := s.prepare(rules.Policy(), kept)
	if err != nil {
		s.cfg.Logger.Error("the limits of this node's own policy cannot be kept", "error", err)
		return rules
	}
	s.kept = kept
	return next
}

// announce tells callers, peers and the log of the policy in force and the own one.
func (s *Settings) announce(info api.PolicyInfo) {
	info.OwnVersion = s.ownVersion
	old := s.info.Swap(&info)
	s.engine.SetNote(info.Version + " " + info.OwnVersion)
	if old == nil {
		s.logWarnings(info.Version)
		return
	}
	if old.Version == info.Version && old.OwnVersion == info.OwnVersion {
		return
	}
	s.cfg.Unsaved()
	if old.Version != info.Version {
		s.logWarnings(info.Version)
		s.stats.Applied++
		s.cfg.Logger.Info("policy changed", "version", info.Version, "was", old.Version, "source", info.Source)
	}
	if info.Version != info.OwnVersion {
		s.cfg.Logger.Warn("this node runs the cluster's policy, not its own, because that was changed later; SIGHUP puts its own in force",
			"version", info.Version, "source", info.Source, "own_version", info.OwnVersion, "own_file", s.cfg.OwnFile)
	}
}

// logWarnings logs the first of what gossiplimit check would say of the policy in force.
func (s *Settings) logWarnings(version string) {
	const most = 20
	all := s.Rules().Policy().Warnings()
	for _, warning := range all[:min(len(all), most)] {
		s.cfg.Logger.Warn("the policy may not do what is meant", "warning", warning, "of", len(all), "version", version)
	}
}
