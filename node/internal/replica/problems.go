package replica

import (
	"fmt"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// Kinds returns every kind of problem.
func Kinds() (kinds []api.ProblemKind) {
	for _, c := range checkups {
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
	// StateFault is why the state database could not last be read or written.
	StateFault   error
	PlansFailing bool
}

// Figures is how a replica stands at one time.
type Figures struct {
	engine.Stats
	Surroundings
	Settings ops.SettingsStats
	// Misses is how many requests have gone without their plan lookup.
	Misses     uint64
	now, clock int64
}

// Figures returns the replica's figures.
func (r *Replica) Figures(now int64, around Surroundings) *Figures {
	return &Figures{Stats: r.Engine.Stats(now), Surroundings: around, Settings: r.Settings.Stats(), Misses: r.misses.Count(), now: now, clock: r.Engine.Time(now)}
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

// checkup finds one kind of problem. Its advice is in package api.
type checkup struct {
	kind api.ProblemKind
	warn warning
	find func(r *Replica, f *Figures) (found bool, detail string)
}

// Diagnose returns the problems that the figures show.
func (r *Replica) Diagnose(f *Figures) []api.Problem {
	problems := []api.Problem{}
	for _, c := range checkups {
		if found, detail := c.find(r, f); found {
			problems = append(problems, api.Problem{Kind: c.kind, Advice: c.kind.Advice(), Detail: detail})
		}
	}
	return problems
}

var checkups = []checkup{{
	"alone", warnNever,
	func(r *Replica, f *Figures) (bool, string) {
		return f.HasSeeds && r.cfg.Engine.ClusterSize != 1 && len(f.Peers) == 0, fmt.Sprintf(
			"%d failed joins, %d packets with a wrong key or cluster name", f.JoinFailures, f.Rejected)
	},
}, {
	"members_missing", warnNever,
	func(r *Replica, _ *Figures) (bool, string) {
		expected := int64(r.cfg.Engine.ClusterSize)
		if expected == 0 && r.Settings.Rules().NeedsClusterSize() {
			_, expected = r.Engine.Side()
		}
		return int64(r.Engine.Members()) < expected, fmt.Sprintf("%d of %d", r.Engine.Members(), expected)
	},
}, {
	"members_silent", warnEachTime,
	func(r *Replica, _ *Figures) (bool, string) {
		live, _ := r.Engine.Side()
		return int(live) < r.Engine.Members(), fmt.Sprintf("%d of %d answer", live, r.Engine.Members())
	},
}, {
	"hold_too_short", warnOnce,
	func(r *Replica, f *Figures) (bool, string) {
		hold := neededHold(f.Peers)
		longest := r.cfg.Engine.MaxHold
		return longest > 0 && hold > longest, fmt.Sprintf("it is %v; set -max-hold %v", longest, (2*hold + time.Millisecond - 1).Truncate(time.Millisecond))
	},
}, {
	"sync_lag", warnNever,
	func(r *Replica, f *Figures) (bool, string) {
		lag := f.Worst(func(p gossip.PeerStats) time.Duration { return p.Lag })
		return lag > max(2*time.Second, 10*r.cfg.Engine.SyncInterval), fmt.Sprintf("%.1fs behind", lag.Seconds())
	},
}, {
	"clock_skew", warnEachTime,
	func(_ *Replica, f *Figures) (bool, string) {
		skew := f.ClockSkew()
		return skew > store.MaxSkew, fmt.Sprintf("%v apart", skew.Round(time.Millisecond))
	},
}, {
	"policies_differ", warnNever,
	func(_ *Replica, f *Figures) (bool, string) {
		// Peers tell their version every two seconds, so just after a change it is old.
		const heardWithin = 5 * time.Second
		age := time.Duration(f.clock - f.Settings.Changed.UnixNano())
		return f.versions() > 1 && age > heardWithin, fmt.Sprintf("%d versions", f.versions())
	},
}, {
	"not_ready", warnNever,
	func(r *Replica, _ *Figures) (bool, string) { return !r.Ready(), "" },
}, {
	"table_full", warnEachTime,
	func(r *Replica, f *Figures) (bool, string) {
		size := int64(r.cfg.Engine.MaxKeys)
		return f.Keys >= size-size/10 || f.Overflows > 0 && f.Keys > size/2, fmt.Sprintf("%d of %d keys", f.Keys, size)
	},
}, {
	"bad_policy_file", warnNever,
	func(_ *Replica, f *Figures) (bool, string) {
		return f.Settings.FileFault != nil, fmt.Sprint(f.Settings.FileFault)
	},
}, {
	"policy_refused", warnNever,
	func(_ *Replica, f *Figures) (bool, string) {
		return f.Settings.PeerFault != nil, fmt.Sprint(f.Settings.PeerFault)
	},
}, {
	"policy_not_own", warnNever,
	func(_ *Replica, f *Figures) (bool, string) {
		p := f.Settings
		return p.Version != p.OwnVersion, fmt.Sprintf("%s, by %s, in place of %s", p.Version, p.Source, p.OwnVersion)
	},
}, {
	"limit_not_in_policy", warnEachTime,
	func(r *Replica, _ *Figures) (bool, string) {
		kept := r.Settings.Rules().Kept()
		return len(kept) > 0, strings.Join(kept, ", ")
	},
}, {
	"budget_not_kept", warnOnce,
	func(r *Replica, _ *Figures) (bool, string) { return r.cfg.Placeless && r.Engine.HasBudgets(), "" },
}, {
	"state_failing", warnNever,
	func(_ *Replica, f *Figures) (bool, string) { return f.StateFault != nil, fmt.Sprint(f.StateFault) },
}, {
	"usage_incomplete", warnEachTime, (*Replica).latestGap,
}, {
	"plan_source_failing", warnNever,
	func(_ *Replica, f *Figures) (bool, string) { return f.PlansFailing, "" },
}, {
	"plan_lookups_missed", warnEachTime,
	func(r *Replica, f *Figures) (bool, string) {
		return r.misses.Within(f.now, 5*time.Minute), fmt.Sprintf("%d since the node started", f.Misses)
	},
}}
