package replica

import (
	"fmt"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// Problem is something that an operator should change.
type Problem struct {
	Kind ProblemKind `json:"kind"`
	// Advice is the kind's. Detail has this node's figures, and may be empty.
	Advice string `json:"advice"`
	Detail string `json:"detail,omitempty"`
}

// ProblemKind is the label of a problem in the metric gossiplimit_problem.
type ProblemKind string

// Advice says what is wrong and what to change. It is empty for an unknown kind.
func (k ProblemKind) Advice() string {
	for _, c := range checkups() {
		if c.kind == k {
			return c.advice
		}
	}
	return ""
}

// Kinds returns every kind of problem.
func Kinds() (kinds []ProblemKind) {
	for _, c := range checkups() {
		kinds = append(kinds, c.kind)
	}
	return kinds
}

// Surroundings is what only the driver knows.
type Surroundings struct {
	// HasSeeds says that the node was given peers to join.
	HasSeeds bool
	// Rejected counts packets with a wrong key or cluster name.
	JoinFailures, Rejected uint64
	PlansFailing           bool
}

// Figures is how a replica stands at one time.
type Figures struct {
	engine.Stats
	Surroundings
	Settings ops.SettingsStats
	clock    int64
}

// Figures returns the replica's figures.
func (r *Replica) Figures(now int64, around Surroundings) *Figures {
	return &Figures{Stats: r.Engine.Stats(now), Surroundings: around, Settings: r.Settings.Stats(), clock: r.Engine.Time(now)}
}

// versions returns how many policies are in force among the members.
func (f *Figures) versions() int {
	seen := map[string]bool{f.Settings.Version: true}
	for _, p := range f.Peers {
		if version, _ := ops.Versions(p); version != "" && !p.Silent {
			seen[version] = true
		}
	}
	return len(seen)
}

// Worst returns the most that any peer has of something.
func (f *Figures) Worst(of func(gossip.PeerStats) time.Duration) (most time.Duration) {
	for _, p := range f.Peers {
		most = max(most, of(p))
	}
	return most
}

// warning is when a Warner logs a problem.
type warning uint8

const (
	warnNever warning = iota // it is logged where it arises, or is usual while a cluster starts
	warnOnce
	warnEachTime // that it begins
)

// checkup finds one kind of problem.
type checkup struct {
	kind   ProblemKind
	warn   warning
	advice string
	find   func(r *Replica, f *Figures) (found bool, detail string)
}

// Diagnose returns the problems that the figures show.
func (r *Replica) Diagnose(f *Figures) []Problem {
	problems := []Problem{}
	for _, c := range checkups() {
		if found, detail := c.find(r, f); found {
			problems = append(problems, Problem{Kind: c.kind, Advice: c.advice, Detail: detail})
		}
	}
	return problems
}

func checkups() []checkup { return append(clusterCheckups(), nodeCheckups()...) }

func clusterCheckups() []checkup {
	return []checkup{{
		"alone", warnNever, "The node has found no peer, so it admits the whole limit by itself. " +
			"Check -gossip-join, and that -cluster-name and -gossip-key-file match the peers'.",
		func(r *Replica, f *Figures) (bool, string) {
			return f.HasSeeds && r.cfg.Engine.ClusterSize != 1 && len(f.Peers) == 0, fmt.Sprintf(
				"%d failed joins, %d packets with a wrong key or cluster name", f.JoinFailures, f.Rejected)
		},
	}, {
		"members_missing", warnNever, "There are fewer members than expected. Look for a partition or dead nodes, or lower -cluster-size.",
		func(r *Replica, _ *Figures) (bool, string) {
			expected := int64(r.cfg.Engine.ClusterSize)
			if expected == 0 && r.Settings.Rules().NeedsClusterSize() {
				_, expected = r.Engine.Side()
			}
			return int64(r.Engine.Members()) < expected, fmt.Sprintf("%d of %d", r.Engine.Members(), expected)
		},
	}, {
		"members_silent", warnEachTime, "Some members do not answer, so their traffic is not counted here. " +
			"Open the gossip port to both UDP and TCP, and check -gossip-advertise.",
		func(r *Replica, _ *Figures) (bool, string) {
			live, _ := r.Engine.Side()
			return int(live) < r.Engine.Members(), fmt.Sprintf("%d of %d answer", live, r.Engine.Members())
		},
	}, {
		"hold_too_short", warnOnce, "Round trips to peers do not fit the hold, so floods can overshoot the bound. Raise -max-hold, or set it to auto.",
		func(r *Replica, f *Figures) (bool, string) {
			hold := neededHold(f.Peers)
			longest := r.cfg.Engine.MaxHold
			return longest > 0 && hold > longest, fmt.Sprintf("it is %v; set -max-hold %v", longest, roundUp(2*hold))
		},
	}, {
		"sync_lag", warnNever, "A peer is far behind on this node's counts. Look for packet loss or a starved CPU, or raise -sync-interval.",
		func(r *Replica, f *Figures) (bool, string) {
			lag := f.Worst(func(p gossip.PeerStats) time.Duration { return p.Lag })
			return lag > max(2*time.Second, 10*r.cfg.Engine.SyncInterval), fmt.Sprintf("%.1fs behind", lag.Seconds())
		},
	}, {
		"clock_skew", warnEachTime, "Wall clocks disagree, which may misplace calendar boundaries. Check NTP.",
		func(_ *Replica, f *Figures) (bool, string) {
			skew := f.ClockSkew()
			return skew > store.MaxSkew, fmt.Sprintf("%v apart", skew.Round(time.Millisecond))
		},
	}, {
		"policies_differ", warnNever, "Members run different policies. If that lasts, the log of the odd one says why it refused the cluster's.",
		func(_ *Replica, f *Figures) (bool, string) {
			// Peers tell their version every two seconds, so just after a change it is old.
			const heardWithin = 5 * time.Second
			age := time.Duration(f.clock - f.Settings.Changed.UnixNano())
			return f.versions() > 1 && age > heardWithin, fmt.Sprintf("%d versions", f.versions())
		},
	}}
}

func nodeCheckups() []checkup {
	return []checkup{{
		"not_ready", warnNever, "The node is catching up with its peers, or is stopping. -ready-timeout bounds the wait.",
		func(r *Replica, _ *Figures) (bool, string) { return !r.Ready(), "" },
	}, {
		"table_full", warnEachTime, "The key table is nearly full, so new strangers share coarse local counters. Raise -max-keys if this is not a flood.",
		func(r *Replica, f *Figures) (bool, string) {
			size := int64(r.cfg.Engine.MaxKeys)
			return f.Keys >= size-size/10 || f.Overflows > 0 && f.Keys > size/2, fmt.Sprintf("%d of %d keys", f.Keys, size)
		},
	}, {
		"bad_policy_file", warnNever, "The policy file is refused, and the node cannot restart with it. Run gossiplimit check on the file of -policy.",
		func(_ *Replica, f *Figures) (bool, string) {
			return f.Settings.FileFault != nil, fmt.Sprint(f.Settings.FileFault)
		},
	}, {
		"policy_refused", warnNever, "This node cannot take the cluster's policy, and runs an older one. " +
			"Give it the same release and flags as its peers, or change the policy.",
		func(_ *Replica, f *Figures) (bool, string) {
			return f.Settings.PeerFault != nil, fmt.Sprint(f.Settings.PeerFault)
		},
	}, {
		"policy_not_own", warnNever, "The policy in force is not the node's own, as the API or another node's file changed it later. " +
			"Bring the file of -policy up to date, or send SIGHUP to put it in force.",
		func(_ *Replica, f *Figures) (bool, string) {
			p := f.Settings
			return p.Version != p.OwnVersion, fmt.Sprintf("%s, by %s, in place of %s", p.Version, p.Source, p.OwnVersion)
		},
	}, {
		"limit_not_in_policy", warnEachTime, "The program names limits that the cluster's policy lacks, so this node takes them from its own. " +
			"Finish the deploy that renames them, or put them back in the policy.",
		func(r *Replica, _ *Figures) (bool, string) {
			kept := r.Settings.Rules().Kept()
			return len(kept) > 0, strings.Join(kept, ", ")
		},
	}, {
		"plan_source_failing", warnNever, "Plan lookups fail, so known clients keep their last plan and new ones get the default. Check the database.",
		func(_ *Replica, f *Figures) (bool, string) { return f.PlansFailing, "" },
	}}
}
