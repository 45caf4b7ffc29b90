package ops

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
)

// Where a policy comes from.
const (
	SourceFile = "file"
	SourceCode = "code"
	SourceAPI  = "api"
)

// ErrPolicyChanged is node.ErrPolicyChanged, which documents it.
var ErrPolicyChanged = errors.New("the policy has changed since it was read")

// SettingsConfig is what Settings need.
type SettingsConfig struct {
	// Check has what all of the replica's rules share, the engine among it.
	Check check.Config
	// Own is the replica's own policy. OwnFile names its file, unless it is in code.
	Own     *compiled.Policy
	OwnFile string
	// Accept, if set, may refuse a policy.
	Accept func(*compiled.Policy) error
	Logger *slog.Logger
	// Secret is random, and gives the cluster its salt and its receipts' seal if it has none.
	Secret [20]byte
	// Unsaved says that a change should reach the snapshot soon. It must not block.
	Unsaved func()
	// KeepOwn stores the version of the own policy, for Recall in the next run.
	KeepOwn func(version string)
}

// SettingsStats is how the settings stand.
type SettingsStats struct {
	api.PolicyInfo
	// FileFault is why the own file is refused, and PeerFault why the cluster's policy is.
	FileFault, PeerFault error
	Overrides            int
	// These count policies that were put in force, and those that were refused.
	Applied, BadFiles, BadPeers uint64
}

// Settings decides which policy and overrides are in force on a replica, and what it must
// publish so that all members come to agree. They travel as the engine's documents.
//
// A replica's own policy is the one that it was started with, or its file as it now
// is. Here "file" means an own policy of either kind. The latest change wins,
// whether by a file or by Set: see revision.go. What a start changes, and when that
// lapses, is in rollout.go.
//
// It is safe for concurrent use. Rules and Info take no lock, so no check waits for a change.
type Settings struct {
	cfg    SettingsConfig
	engine *engine.Engine
	rules  atomic.Pointer[check.Rules]
	info   atomic.Pointer[api.PolicyInfo]

	mu         sync.Mutex // guards the rest
	own        *compiled.Policy
	ownVersion string
	// kept is the own policy if the rules fall back on its limits, or else nil.
	kept *compiled.Policy
	// settled says that the replica has set its own policy against the cluster's.
	// From then on revision is not nil.
	settled  bool
	revision *revision
	// refused is the version of the cluster's policy, if this replica cannot take it.
	refused   string
	overrides map[string]*storedOverride // by the names of their documents
	saltName  string                     // that of the salt's document, once there is one
	stats     SettingsStats
	rollout
}

// NewSettings puts the own policy in force, until the cluster's is known.
func NewSettings(cfg SettingsConfig) (*Settings, error) {
	s := &Settings{cfg: cfg, engine: cfg.Check.Engine, overrides: make(map[string]*storedOverride)}
	rules, err := s.accept(cfg.Own)
	if err != nil {
		return nil, err
	}
	rules.SetSalt(ownSalt(cfg.Secret[:]))
	s.setOwn(cfg.Own)
	s.enforce(rules, s.revisionAtStart())
	return s, nil
}

// Rules returns what applies the policy and the overrides in force.
func (s *Settings) Rules() *check.Rules { return s.rules.Load() }

// Info returns the policy in force.
func (s *Settings) Info() api.PolicyInfo { return *s.info.Load() }

// Stats returns the figures.
func (s *Settings) Stats() SettingsStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.PolicyInfo = s.Info()
	stats.Overrides = len(s.overrides)
	return stats
}

// Follow puts in force what has come from the peers or the snapshot.
func (s *Settings) Follow(now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(now, false)
}

// Settle is Follow for a replica that has heard from the cluster, or given up on that.
func (s *Settings) Settle(now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(now, true)
}

// Set makes a policy the cluster's latest. If ifVersion is not empty, it must be the
// version in force.
func (s *Settings) Set(now int64, p *compiled.Policy, ifVersion string) (api.PolicyInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(now, true)
	if current := s.Info().Version; ifVersion != "" && ifVersion != current {
		return api.PolicyInfo{}, fmt.Errorf("%w: its version is now %s", ErrPolicyChanged, current)
	}
	if err := s.change(now, p, SourceAPI); err != nil {
		return api.PolicyInfo{}, err
	}
	return s.Info(), nil
}

// Reload makes the own policy the cluster's latest.
func (s *Settings) Reload(now int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(now, true)
	return s.change(now, s.own, s.ownSource())
}

// TakeFile acts on a new reading of the own file, or on the fault that it ended in.
// Unless it is forced, a file is a change only if it is news both to this replica and
// to the cluster: the second node to get a ConfigMap must not undo what was done since
// the first got it.
func (s *Settings) TakeFile(now int64, p *compiled.Policy, fault error, force bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(now, true)
	if fault == nil {
		fault = s.takeFile(now, p, force)
	}
	s.stats.FileFault = fault
	if fault != nil {
		s.stats.BadFiles++
		s.cfg.Logger.Error("the policy file is refused; the old policy stays in force", "error", fault, "version", s.Info().Version)
	}
	return fault
}

func (s *Settings) takeFile(now int64, p *compiled.Policy, force bool) error {
	version := versionOf(p.Marshal())
	isNews := version != s.ownVersion && version != s.revision.LastFile
	if force || isNews {
		return s.change(now, p, s.ownSource())
	}
	s.setOwn(p)
	s.announce(s.Info())
	s.adopt(s.revision)
	return nil
}

func (s *Settings) ownSource() string {
	if s.cfg.OwnFile != "" {
		return SourceFile
	}
	return SourceCode
}

func (s *Settings) setOwn(p *compiled.Policy) {
	s.own = p
	s.ownVersion = versionOf(p.Marshal())
	if s.settled {
		s.cfg.KeepOwn(s.ownVersion)
	}
}

// reconcile merges the engine's documents into the settings. Until the replica
// settles it writes nothing, as it may not yet have heard from the cluster.
func (s *Settings) reconcile(now int64, settle bool) {
	before := s.revision
	s.takeNews(now)
	stored, err := storedRevision(s.engine.Document(policyDocument))
	if err != nil {
		s.refuse("unreadable", err)
	} else if stored != nil {
		s.revision = s.revision.merge(stored)
	}
	wanted := s.wanted(now)
	if err == nil {
		s.adopt(wanted)
	}
	if !s.settled && !settle {
		return
	}
	if !s.settled && wanted != s.revision {
		s.claim = wanted
		before = s.revision
	}
	s.revision = wanted
	s.noteDisplaced(now, before)
	if wanted != stored && err == nil {
		s.share(now, policyDocument, wanted.marshal())
	}
	if !s.settled {
		s.settled = true
		s.shareSalt(now)
		s.cfg.KeepOwn(s.ownVersion)
	}
}

// storedRevision returns nil if there is no such document, or it has been emptied.
func storedRevision(doc gossip.Document) (*revision, error) {
	if len(doc.Value) == 0 {
		return nil, nil
	}
	return parseRevision(doc.Value)
}

// takeNews takes the overrides and the salt among the documents that have changed.
func (s *Settings) takeNews(now int64) {
	for _, doc := range s.engine.NewDocuments() {
		s.takeOverride(now, &doc)
		s.takeSalt(&doc)
	}
}

// share writes a document where there is no caller to tell of a failure.
func (s *Settings) share(now int64, name string, value []byte) {
	if err := s.engine.Put(now, name, value, 0); err != nil {
		s.cfg.Logger.Error("a setting cannot be shared with the cluster", "name", name, "error", err)
	}
}

// change makes a policy the cluster's latest. The replica is settled.
func (s *Settings) change(now int64, p *compiled.Policy, source string) error {
	rules, err := s.accept(p)
	if err != nil {
		return err
	}
	next := s.revision.then(p.Marshal(), source, s.engine.Time(now))
	if err := s.engine.Put(now, policyDocument, next.marshal(), 0); err != nil {
		return errors.Join(errors.New("sharing the policy; remove some overrides"), err)
	}
	s.revision = next
	if source != SourceAPI {
		s.setOwn(p)
	}
	if next.Version == s.Info().Version {
		s.cfg.Logger.Info("policy set again, unchanged", "version", next.Version, "source", source)
	}
	s.enforce(rules, next)
	s.cfg.Unsaved()
	return nil
}
