package node

import (
	"cmp"
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/transport"
)

// Status is how the cluster looks from one node. It holds no token.
type Status struct {
	Ready         bool       `json:"ready"`
	UptimeSeconds float64    `json:"uptime_seconds,omitzero"`
	Policy        PolicyInfo `json:"policy"`
	Keys          int64      `json:"keys"`
	MaxKeys       int64      `json:"max_keys"`
	Overrides     int        `json:"overrides"`
	Waits         Waits      `json:"waits"`
	// Members begins with this node.
	Members []MemberStatus `json:"members"`
	// Limits counts this node's checks alone.
	Limits   []LimitStatus `json:"limits"`
	Problems []Problem     `json:"problems"`
	// Gaps is as [Node.Gaps] gives them.
	Gaps []Gap `json:"gaps,omitempty"`
}

// Waits counts how this node's checks have fared at their keys' homes, since it started.
type Waits struct {
	// Checks is how many have waited for a home, and Over2ms how many of those for over 2 ms.
	Checks  uint64 `json:"checks"`
	Over2ms uint64 `json:"over_2ms"`
	// HomesPassedOver is how often a home was silent, and the next member was asked.
	HomesPassedOver uint64 `json:"homes_passed_over"`
	// DecidedAlone is how many needed their home's answer, and were decided without it.
	DecidedAlone uint64 `json:"decided_alone"`
}

// MemberStatus is one live member. What a peer says of itself may be two seconds
// old, and is empty until it has first answered.
type MemberStatus struct {
	Addr             string  `json:"addr"`
	Self             bool    `json:"self"`
	Ready            bool    `json:"ready"`
	Silent           bool    `json:"silent"`
	RoundTripSeconds float64 `json:"round_trip_seconds"`
	// SyncLagSeconds is the age of this node's oldest change that it has not acked.
	SyncLagSeconds   float64 `json:"sync_lag_seconds"`
	ClockSkewSeconds float64 `json:"clock_skew_seconds"`
	PolicyVersion    string  `json:"policy_version"`
	OwnVersion       string  `json:"own_version"`
}

// Status reports on the node and its peers, and says what is wrong.
func (n *Node) Status() Status {
	f := n.figures()
	return Status{
		Ready:         n.Ready(),
		UptimeSeconds: n.since(0).Seconds(),
		Policy:        f.Settings.PolicyInfo,
		Keys:          f.Keys,
		MaxKeys:       int64(n.cfg.MaxKeys),
		Overrides:     f.Settings.Overrides,
		Waits:         Waits{Checks: f.Holds, Over2ms: f.Slow, HomesPassedOver: f.PassedOver, DecidedAlone: f.Alone},
		Members:       n.memberStatus(f),
		Limits:        n.replica.Operator.Decisions(),
		Problems:      n.replica.Diagnose(f.Figures),
		Gaps:          n.Gaps(),
	}
}

// figures is one reading of all that the status and the metrics show.
type figures struct {
	*replica.Figures
	transport transport.Stats
	plans     plancache.Stats
}

func (n *Node) figures() *figures {
	f := &figures{transport: n.transport.Stats()}
	if n.plans != nil {
		f.plans = n.plans.Stats()
	}
	f.Figures = n.replica.Figures(n.now(), replica.Surroundings{
		HasSeeds:     len(n.cfg.GossipJoin) > 0,
		JoinFailures: f.transport.JoinFailures,
		Rejected:     f.transport.Rejected,
		StateFault:   n.keeper.failure(),
		PlansFailing: f.plans.Failing,
	})
	return f
}

// ReportMistake is for an adapter that serves a request in spite of wrong input, so that
// a limit may not apply as it was meant to. It adds one to gossiplimit_mistakes_total
// for the kind, which should be a constant. It logs the advice as a warning, once for
// each of the kind's first 20 values. The value must not be a secret.
func (n *Node) ReportMistake(kind, value, advice string) {
	n.replica.Mistakes.Report(kind, value, advice)
}

func (n *Node) memberStatus(f *figures) []MemberStatus {
	addrs := n.memberAddrs()
	members := []MemberStatus{{
		Addr: n.GossipAddr(), Self: true, Ready: n.Ready(), PolicyVersion: f.Settings.Version, OwnVersion: f.Settings.OwnVersion,
	}}
	for _, p := range f.Peers {
		m := MemberStatus{
			Addr: addrs[p.ID], Ready: p.Ready, Silent: p.Silent,
			RoundTripSeconds: p.RTT.Seconds(), SyncLagSeconds: p.Lag.Seconds(), ClockSkewSeconds: p.Skew.Seconds(),
		}
		m.PolicyVersion, m.OwnVersion = ops.Versions(p)
		members = append(members, m)
	}
	slices.SortFunc(members[1:], func(a, b MemberStatus) int { return cmp.Compare(a.Addr, b.Addr) })
	return members
}
