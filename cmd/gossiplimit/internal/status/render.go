package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/node"
)

// latestGaps is how many gaps are shown. With -json there are all.
const latestGaps = 3

type page struct{ cli.Page }

// render shows decisions a second too, if there is an earlier view.
func render(v, last *view) string {
	var p page
	p.summary(v)
	p.members(v.Members)
	p.limits(v, last)
	p.Line("")
	if len(v.Problems) == 0 {
		p.Line("No problem found.")
	}
	for _, problem := range v.Problems {
		p.Line("! " + problem.Advice)
		if problem.Detail != "" {
			p.Line("  Here: " + problem.Detail + ".")
		}
	}
	if v.Partial {
		p.Line("")
		p.Line("This is what /metrics gives. With -admin-token-file you also see each member's address, round trip")
		p.Line("and policy version, and the figures behind each problem.")
	}
	return p.String()
}

func (p *page) summary(v *view) {
	state := "ready"
	if !v.Ready {
		state = "not ready"
	}
	if !v.Partial {
		state += ", up " + seconds(v.UptimeSeconds).Round(time.Second).String()
	}
	p.Linef("Node     %s; %d of %d keys", state, v.Keys, v.MaxKeys)
	cluster := "1 member"
	if v.MemberCount != 1 {
		cluster = fmt.Sprintf("%d members; slowest round trip %s, worst sync lag %s",
			v.MemberCount, brief(v.SlowestTripSeconds), brief(v.WorstSyncLagSeconds))
	}
	p.Line("Cluster  " + cluster)
	p.Linef("Waits    %d for a home, %d over 2 ms; homes passed over: %d; decided alone: %d",
		v.Waits.Checks, v.Waits.Over2ms, v.Waits.HomesPassedOver, v.Waits.DecidedAlone)
	policy := v.Policy.Version + ", set by " + v.Policy.Source
	if !v.Policy.Changed.IsZero() {
		policy += " at " + v.Policy.Changed.Local().Format("2006-01-02 15:04:05 MST")
	}
	p.Linef("Policy   %s; overrides: %d", policy, v.Overrides)
	for _, gap := range v.Gaps[max(0, len(v.Gaps)-latestGaps):] {
		p.Line("Gap      " + gap.String())
	}
}

func (p *page) members(members []node.MemberStatus) {
	var rows [][]string
	for _, m := range members {
		state, trip, lag := "ready", brief(m.RoundTripSeconds), brief(m.SyncLagSeconds)
		switch {
		case m.Self:
			state, trip, lag = "this node", "-", "-"
		case m.Silent:
			state = "silent"
		case !m.Ready:
			state = "starting"
		}
		policy := cmp.Or(m.PolicyVersion, "-")
		if m.OwnVersion != m.PolicyVersion {
			policy += " (its own is " + m.OwnVersion + ")"
		}
		rows = append(rows, []string{m.Addr, state, trip, lag, policy})
	}
	p.Table([]string{"MEMBER", "STATE", "ROUND TRIP", "SYNC LAG", "POLICY"}, rows)
}

func (p *page) limits(v, last *view) {
	seen := map[string]uint64{"allowed": 0, "limited": 0}
	for _, l := range v.Limits {
		maps.Copy(seen, l.Decisions)
	}
	results := slices.Sorted(maps.Keys(seen))
	earlier := map[string]map[string]uint64{}
	if last != nil {
		for _, l := range last.Limits {
			earlier[l.Name] = l.Decisions
		}
	}
	var rows [][]string
	for _, l := range v.Limits {
		row := []string{l.Name}
		for _, result := range results {
			count := l.Decisions[result]
			cell := strconv.FormatUint(count, 10)
			// A count that fell belongs to a node that has restarted.
			if before := earlier[l.Name][result]; last != nil && count >= before {
				cell += fmt.Sprintf(" (%.1f/s)", float64(count-before)/v.At.Sub(last.At).Seconds())
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	heading := []string{"DECISIONS HERE"}
	for _, result := range results {
		heading = append(heading, strings.ToUpper(result))
	}
	p.Table(heading, rows)
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func brief(s float64) string {
	if d := seconds(s); d < 10*time.Millisecond {
		return d.Round(10 * time.Microsecond).String()
	}
	return seconds(s).Round(time.Millisecond).String()
}
