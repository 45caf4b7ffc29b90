package node

import (
	"cmp"
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/settings"
)

// Status is how the cluster looks from one node. It holds no token.
type Status struct {
	Ready         bool       `json:"ready"`
	UptimeSeconds float64    `json:"uptime_seconds,omitzero"`
	Policy        PolicyInfo `json:"policy"`
	Keys          int64      `json:"keys"`
	MaxKeys       int64      `json:"max_keys"`
	Overrides     int        `json:"overrides"`
	// Members begins with this node.
	Members []MemberStatus `json:"members"`
	// Limits, Hottest and MostRefused count this node's checks alone.
	Limits      []LimitStatus `json:"limits"`
	Hottest     []HotKey      `json:"hottest"`
	MostRefused []HotKey      `json:"most_refused"`
	Problems    []Problem     `json:"problems"`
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

// LimitStatus is a limit's decisions since the node started, by their result's
// name in the metrics. Results that never came are left out.
type LimitStatus struct {
	Name      string            `json:"name"`
	Decisions map[string]uint64 `json:"decisions"`
}

// HotKey is a subject that this node has lately seen much of.
type HotKey struct {
	Limit string `json:"limit"`
	// Subject is a name, an address or a short digest, and never a secret.
	Subject string `json:"subject"`
	// PerSecond is estimated from a sample of this node's checks.
	PerSecond float64 `json:"per_second"`
}

// Status reports on the node and its peers, and says what is wrong.
func (n *Node) Status() Status {
	f := n.figures()
	st := Status{
		Ready: n.Ready(), UptimeSeconds: n.since(0).Seconds(), Policy: PolicyInfo(f.Settings.Info),
		Keys: f.Keys, MaxKeys: int64(n.cfg.MaxKeys), Overrides: f.Settings.Overrides,
		Members: n.memberStatus(f), Problems: n.diagnose(f),
	}
	for _, l := range n.replica.Decisions() {
		st.Limits = append(st.Limits, LimitStatus(l))
	}
	hottest, mostRefused := n.replica.HotKeys(n.now())
	st.Hottest, st.MostRefused = hotKeys(hottest), hotKeys(mostRefused)
	return st
}

func hotKeys(found []replica.HotKey) []HotKey {
	keys := make([]HotKey, len(found))
	for i, k := range found {
		keys[i] = HotKey(k)
	}
	return keys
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
		m.PolicyVersion, m.OwnVersion = settings.Versions(p)
		members = append(members, m)
	}
	slices.SortFunc(members[1:], func(a, b MemberStatus) int { return cmp.Compare(a.Addr, b.Addr) })
	return members
}
