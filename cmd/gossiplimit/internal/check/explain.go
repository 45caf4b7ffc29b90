package check

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// explain says which limits a request meets, and why it does not meet the others.
func explain(w io.Writer, source *policy.Policy, p *compiled.Policy, req node.Request) error {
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
	var meets, skips, also []string
	for i := range p.NumLimits() {
		l := p.Limit(i)
		switch at := slices.IndexFunc(met, func(e sim.Explanation) bool { return e.Limit == i }); {
		case at >= 0 && met[at].Exempt:
			skips = append(skips, l.Name()+"\tthe client or its address is exempt")
		case at >= 0:
			meets = append(meets, l.Name()+"\t"+counter(cluster, l, met[at], req)+"\t"+charge(l, met[at]))
			if does := consequences(l); len(does) > 0 {
				also = append(also, l.Name()+"\t"+strings.Join(does, "; "))
			}
		case len(req.Limits) > 0:
			skips = append(skips, l.Name()+"\tthe request names other limits")
		case l.Explicit():
			skips = append(skips, l.Name()+"\tit is explicit, and the request does not name it (see -also and -limit)")
		case slices.ContainsFunc(matched, func(h compiled.Hit) bool { return h.Limit == i }):
			skips = append(skips, l.Name()+"\tthe path is exempt")
		default:
			skips = append(skips, l.Name()+"\tit applies only to "+route(source.Limits[i].Match))
		}
	}
	introduce(w, p, req, p.Match(nil, req.Method, req.Host, req.Path))
	printTable(w, "MEETS\tCOUNTED AS\tTERMS\tFROM\tCOST", meets)
	printTable(w, "LIMIT\tALSO", also)
	printTable(w, "SKIPS\tBECAUSE", skips)
	return printVerdict(w, cluster, req)
}

// withoutExemptPaths returns a copy whose routes tell an exempt path from one that no limit matches.
func withoutExemptPaths(p policy.Policy) *policy.Policy {
	p.Exempt.Paths, p.Limits = nil, slices.Clone(p.Limits)
	for i := range p.Limits {
		p.Limits[i].Exempt.Paths = nil
	}
	return &p
}

// counter names whom a limit counts.
func counter(cluster *sim.Cluster, l *compiled.Limit, e sim.Explanation, req node.Request) string {
	switch first := l.Dimension(0); {
	case e.Missing != "" && l.NumDimensions() == 1 && first.Kind != compiled.DimensionHeader:
		return "its address, as it has no " + plain(string(e.Missing))
	case e.Missing != "" && l.NumDimensions() > 1:
		return "its " + values(l, req) + ", but it has no " + plain(string(e.Missing))
	case l.NumDimensions() > 1 || first.Kind > compiled.DimensionIP && first.Kind != compiled.DimensionHeader:
		return "its " + values(l, req)
	case e.As == policy.ByGlobal, e.As == policy.ByIP && !e.Addr.IsValid():
		return "everyone together"
	case e.As == policy.ByClient:
		return "client " + plain(e.Client)
	case e.As == policy.ByToken:
		return "its token"
	case e.As != policy.ByIP:
		return "its " + l.Header()
	}
	group := cluster.Group(e.Addr)
	if group.IsSingleIP() {
		return "address " + group.Addr().String()
	}
	return "address " + group.String()
}

// values names a limit's dimensions, with the values that the URL shows anyway.
func values(l *compiled.Limit, req node.Request) string {
	var all []string
	for i := range l.NumDimensions() {
		d, value := l.Dimension(i), ""
		switch d.Kind {
		case compiled.DimensionParam:
			value = l.Param(d.Name, req.Method, req.Path)
		case compiled.DimensionHost:
			value = routing.CleanHost(req.Host)
		}
		all = append(all, strings.TrimSpace(plain(d.String())+" "+plain(value)))
	}
	return strings.Join(all, " + ")
}

func introduce(w io.Writer, p *compiled.Policy, req node.Request, r compiled.Route) {
	fmt.Fprintf(w, "Request:  %s %s from %s\n", plain(req.Method), plain(req.Host+req.Path), plain(req.Addr.String()))
	account, listed := p.Account(policy.DigestToken(httplimit.UsualToken(p, req.Token)))
	switch {
	case req.Token == "":
	case listed:
		fmt.Fprintln(w, "Token:    listed in the policy")
	default:
		fmt.Fprintln(w, "Token:    not listed in the policy; if a plan source knows it, give -client and -plan")
	}
	plan := cmp.Or(req.Plan, account.Plan, p.DefaultPlan())
	if plan != "" {
		fmt.Fprintf(w, "Plan:     %s\n", plain(plan))
	}
	if priority := p.Priority(r, plan); priority != 0 {
		fmt.Fprintf(w, "Priority: %v\n", priority)
	}
}

// charge gives the columns of terms, their source and the cost.
func charge(l *compiled.Limit, e sim.Explanation) string {
	t := l.Tier(e.Tier)
	text, from, cost := terms(t), "the limit", fmt.Sprint(e.Cost)
	switch {
	case t.Plan != "":
		from = "plan " + plain(t.Plan)
	case t.Override != "":
		from = "an override"
	}
	switch {
	case t.Unlimited:
		cost = "-"
	case l.Shadow():
		text += ", shadow"
	case l.Strict():
		text += ", strict"
	}
	return text + "\t" + from + "\t" + cost
}

func printTable(w io.Writer, heading string, rows []string) {
	if len(rows) > 0 {
		table := newTable(w)
		fmt.Fprintf(table, "\n%s\n%s\n", heading, strings.Join(rows, "\n"))
		table.Flush()
	}
}

func printVerdict(w io.Writer, cluster *sim.Cluster, req node.Request) error {
	switch d, err := decide(cluster, req); {
	case err != nil:
		return err
	case !d.Allowed:
		fmt.Fprintf(w, "\nEven with nothing used, %q refuses it: %s.\n", d.Name, strings.ReplaceAll(d.Reason.String(), "_", " "))
	case d.Name == "":
		fmt.Fprintln(w, "\nNo limit can refuse it.")
	default:
		fmt.Fprintf(w, "\nWith nothing used, it is admitted, and %q has the least left: %d.\n", d.Name, d.Remaining)
	}
	return nil
}

// decide gives a request to a lone simulated node.
func decide(c *sim.Cluster, req node.Request) (node.Decision, error) {
	var decision *node.Decision
	if err := c.Check(0, req, func(o sim.Outcome) { decision = &o.Decision }); err != nil {
		return node.Decision{}, err
	}
	if decision == nil {
		c.Run(time.Second)
	}
	if decision == nil {
		return node.Decision{}, errors.New("the simulated node gave no decision")
	}
	return *decision, nil
}
