package node

import (
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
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

// warning is when the watcher logs a problem.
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
	find   func(n *Node, f *figures) (found bool, detail string)
}

func (n *Node) diagnose(f *figures) []Problem {
	problems := []Problem{}
	for _, c := range checkups() {
		if found, detail := c.find(n, f); found {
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
		func(n *Node, f *figures) (bool, string) {
			return len(n.cfg.GossipJoin) > 0 && n.cfg.ClusterSize != 1 && len(f.Peers) == 0, fmt.Sprintf(
				"%d failed joins, %d packets with a wrong key or cluster name", f.transport.JoinFailures, f.transport.Rejected)
		},
	}, {
		"members_missing", warnNever, "There are fewer members than expected. Look for a partition or dead nodes, or lower -cluster-size.",
		func(n *Node, _ *figures) (bool, string) {
			return n.Members() < n.cfg.ClusterSize, fmt.Sprintf("%d of %d", n.Members(), n.cfg.ClusterSize)
		},
	}, {
		"members_silent", warnEachTime, "Some members do not answer, so their traffic is not counted here. " +
			"Open the gossip port to both UDP and TCP, and check -gossip-advertise.",
		func(n *Node, _ *figures) (bool, string) {
			live, _ := n.engine.Side()
			return int(live) < n.Members(), fmt.Sprintf("%d of %d answer", live, n.Members())
		},
	}, {
		"hold_too_short", warnOnce, "Round trips to peers do not fit the hold, so floods can overshoot the bound. Raise -max-hold.",
		func(n *Node, f *figures) (bool, string) {
			hold := neededHold(f.Peers)
			return n.cfg.MaxHold != NoHold && hold > n.cfg.MaxHold,
				fmt.Sprintf("it is %v; set -max-hold %v", n.cfg.MaxHold, roundUp(2*hold))
		},
	}, {
		"sync_lag", warnNever, "A peer is far behind on this node's counts. Look for packet loss or a starved CPU, or raise -sync-interval.",
		func(n *Node, f *figures) (bool, string) {
			lag := worst(f.Peers, func(p engine.PeerStats) time.Duration { return p.Lag })
			return lag > max(2*time.Second, 10*n.cfg.SyncInterval).Seconds(), fmt.Sprintf("%.1fs behind", lag)
		},
	}, {
		"clock_skew", warnEachTime, "Wall clocks disagree, which may misplace calendar boundaries. Check NTP.",
		func(_ *Node, f *figures) (bool, string) {
			skew := clockSkew(&f.Stats)
			return skew > engine.MaxSkew, fmt.Sprintf("%v apart", skew.Round(time.Millisecond))
		},
	}, {
		"policies_differ", warnNever, "Members run different policies. If that lasts, the log of the odd one says why it refused the cluster's.",
		func(n *Node, f *figures) (bool, string) {
			// Peers tell their version every two seconds, so just after a change it is old.
			const heardWithin = 5 * time.Second
			age := time.Duration(n.engine.Time(n.now()) - f.policy.Changed.UnixNano())
			return f.versions() > 1 && age > heardWithin, fmt.Sprintf("%d versions", f.versions())
		},
	}}
}

func nodeCheckups() []checkup {
	return []checkup{{
		"not_ready", warnNever, "The node is catching up with its peers, or is stopping. -ready-timeout bounds the wait.",
		func(n *Node, _ *figures) (bool, string) { return !n.Ready(), "" },
	}, {
		"table_full", warnEachTime, "The key table is nearly full, so new strangers share coarse local counters. Raise -max-keys if this is not a flood.",
		func(n *Node, f *figures) (bool, string) {
			size := int64(n.cfg.MaxKeys)
			return f.Keys >= size-size/10 || f.Overflows > 0 && f.Keys > size/2, fmt.Sprintf("%d of %d keys", f.Keys, size)
		},
	}, {
		"bad_policy_file", warnNever, "The policy file is refused, and the node cannot restart with it. Run gossiplimit check on the file of -policy.",
		func(_ *Node, f *figures) (bool, string) { return f.fileFault != nil, fmt.Sprint(f.fileFault) },
	}, {
		"policy_refused", warnNever, "This node cannot take the cluster's policy, and runs an older one. " +
			"Give it the same release and flags as its peers, or change the policy.",
		func(_ *Node, f *figures) (bool, string) { return f.peerFault != nil, fmt.Sprint(f.peerFault) },
	}, {
		"policy_not_own", warnNever, "The policy in force is not the node's own, as the API or another node's file changed it later. " +
			"Bring the file of -policy up to date, or send SIGHUP to put it in force.",
		func(_ *Node, f *figures) (bool, string) {
			p := f.policy
			return p.Version != p.OwnVersion, fmt.Sprintf("%s, by %s, in place of %s", p.Version, p.Source, p.OwnVersion)
		},
	}, {
		"plan_source_failing", warnNever, "Plan lookups fail, so known clients keep their last plan and new ones get the default. Check the database.",
		func(_ *Node, f *figures) (bool, string) { return f.plans.Failing, "" },
	}}
}
