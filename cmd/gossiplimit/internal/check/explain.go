package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/netrange"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// explain says which limits a request meets, and why it does not meet the others.
func explain(w *cli.Page, source *policy.Policy, p *compiled.Policy, req node.Request) error {
	cluster, err := sim.New(sim.Config{Policy: source, ClusterSize: 1})
	if err != nil {
		return err
	}
	met, err := cluster.Explain(nil, req)
	if err != nil {
		return err
	}
	unexempted, err := compiled.Compile(withoutExemptPaths(*source))
	if err != nil {
		return err
	}
	matched := unexempted.Match(nil, req.Method, req.Host, req.Path).Hits
	var meets, skips, also [][]string
	for i, l := range p.Limits {
		skip := func(because string) { skips = append(skips, []string{l.Name, because}) }
		switch at := slices.IndexFunc(met, func(e sim.Explanation) bool { return e.Limit == i }); {
		case at >= 0 && met[at].Exempt:
			skip("the client or its address is exempt")
		case at >= 0:
			meets = append(meets, chargeRow(l, met[at], counter(cluster, l, met[at], req)))
			if does := consequences(l); len(does) > 0 {
				also = append(also, []string{l.Name, strings.Join(does, "; ")})
			}
		case len(req.Limits) > 0:
			skip("the request names other limits")
		case l.Explicit:
			skip("it is explicit, and the request does not name it (see -also and -limit)")
		case slices.ContainsFunc(matched, func(h compiled.Hit) bool { return h.Limit == i }):
			skip("the path is exempt")
		default:
			skip("it applies only to " + route(source.Limits[i].Match))
		}
	}
	introduce(w, p, req, p.Match(nil, req.Method, req.Host, req.Path))
	w.Table([]string{"MEETS", "COUNTED AS", "TERMS", "FROM", "COST"}, meets)
	w.Table([]string{"LIMIT", "ALSO"}, also)
	w.Table([]string{"SKIPS", "BECAUSE"}, skips)
	return printVerdict(w, cluster, req)
}

// withoutExemptPaths returns a copy whose routes tell an exempt path from one that no limit matches.
func withoutExemptPaths(p policy.Policy) *policy.Policy {
	p.Exempt.Paths = nil
	p.Limits = slices.Clone(p.Limits)
	for i := range p.Limits {
		p.Limits[i].Exempt.Paths = nil
	}
	return &p
}

// counter names whom a limit counts.
func counter(cluster *sim.Cluster, l *compiled.Limit, e sim.Explanation, req node.Request) string {
	switch first := l.Dimensions[0]; {
	case e.Missing != "" && len(l.Dimensions) == 1 && first.Kind != compiled.DimensionHeader:
		return "its address, as it has no " + string(e.Missing)
	case e.Missing != "" && len(l.Dimensions) > 1:
		return "its " + values(l, req) + ", but it has no " + string(e.Missing)
	case len(l.Dimensions) > 1 || first.Kind > compiled.DimensionIP && first.Kind != compiled.DimensionHeader:
		return "its " + values(l, req)
	case e.As == policy.ByGlobal, e.As == policy.ByIP && !e.Addr.IsValid():
		return "everyone together"
	case e.As == policy.ByClient:
		return "client " + e.Client
	case e.As == policy.ByToken:
		return "its token"
	case e.As != policy.ByIP:
		return "its " + l.Header
	}
	return "address " + netrange.Text(cluster.Group(e.Addr))
}

// values names a limit's dimensions, with the values that the URL shows anyway.
func values(l *compiled.Limit, req node.Request) string {
	var all []string
	for _, d := range l.Dimensions {
		value := ""
		switch d.Kind {
		case compiled.DimensionParam:
			value = l.Param(d.Name, req.Method, req.Path)
		case compiled.DimensionHost:
			value = routing.CleanHost(req.Host)
		}
		all = append(all, strings.TrimSpace(d.String()+" "+value))
	}
	return strings.Join(all, " + ")
}

func introduce(w *cli.Page, p *compiled.Policy, req node.Request, r compiled.Route) {
	w.Linef("Request:  %s %s from %s", req.Method, req.Host+req.Path, req.Addr.String())
	account, listed := p.Account(scheme.Digest(p, req.Token))
	switch {
	case req.Token == "":
	case listed:
		w.Line("Token:    listed in the policy")
	default:
		w.Line("Token:    not listed in the policy; if a plan source knows it, give -client and -plan")
	}
	plan := cmp.Or(req.Plan, account.Plan, p.Clients.DefaultPlan)
	if plan != "" {
		w.Linef("Plan:     %s", plan)
	}
	if priority := p.Priority(r, plan); priority != 0 {
		w.Linef("Priority: %v", priority)
	}
}

// chargeRow is a limit's row in the table of those that the request meets.
func chargeRow(l *compiled.Limit, e sim.Explanation, countedAs string) []string {
	t := l.Tiers[e.Tier]
	text, from, cost := terms(t), "the limit", fmt.Sprint(e.Cost)
	switch {
	case t.Plan != "":
		from = "plan " + t.Plan
	case t.Override != "":
		from = "an override"
	}
	switch {
	case t.Unlimited:
		cost = "-"
	case l.Shadow:
		text += ", shadow"
	case l.Strict:
		text += ", strict"
	}
	return []string{l.Name, countedAs, text, from, cost}
}

// printVerdict gives the request to a lone simulated node.
func printVerdict(w *cli.Page, cluster *sim.Cluster, req node.Request) error {
	w.Line("")
	err := cluster.Check(0, req, func(d sim.Outcome) {
		switch {
		case !d.Allowed:
			w.Linef("Even with nothing used, %q refuses it: %s.", d.Name, strings.ReplaceAll(d.Reason.String(), "_", " "))
		case d.Name == "":
			w.Line("No limit can refuse it.")
		default:
			w.Linef("With nothing used, it is admitted, and %q has the least left: %d.", d.Name, d.Remaining)
		}
	})
	cluster.Run(time.Second) // longer than any check is held
	return err
}
