package check

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// explain says which limits a request meets, and why it does not meet the others.
func explain(w io.Writer, source *policy.Policy, p *policy.Compiled, req node.Request) error {
	probe, err := newProbe(source)
	if err != nil {
		return err
	}
	found := p.Match(nil, req.Method, req.Host, req.Path)
	hits, matched := byLimit(found), byLimit(probe.policy.Match(nil, req.Method, req.Host, req.Path))
	var meets, skips []string
	for i := range p.NumLimits() {
		l := p.Limit(i)
		hit, ok := hits[i]
		if !ok {
			why := "it applies only to " + route(source.Limits[i].Match)
			if _, ok := matched[i]; ok {
				why = "the path is exempt"
			}
			skips = append(skips, l.Name()+"\t"+why)
			continue
		}
		tier, err := probe.tier(i, req)
		if err != nil {
			return err
		}
		if tier < 0 {
			skips = append(skips, l.Name()+"\tthe client or its address is exempt")
			continue
		}
		counter, err := probe.counter(i, req)
		if err != nil {
			return err
		}
		meets = append(meets, l.Name()+"\t"+counter+"\t"+charge(l, l.Tier(tier), hit))
	}
	introduce(w, p, req, found)
	printTable(w, "MEETS\tCOUNTED AS\tTERMS\tFROM\tCOST", meets)
	printTable(w, "SKIPS\tBECAUSE", skips)
	return printVerdict(w, source, req)
}

func byLimit(r policy.Route) map[int]policy.Hit {
	hits := make(map[int]policy.Hit, len(r.Hits))
	for _, hit := range r.Hits {
		hits[hit.Limit] = hit
	}
	return hits
}

func introduce(w io.Writer, p *policy.Compiled, req node.Request, r policy.Route) {
	fmt.Fprintf(w, "Request:  %s %s from %s\n", plain(req.Method), plain(req.Host+req.Path), plain(req.Addr.String()))
	account, listed := p.Account(policy.DigestToken(req.Token))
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
func charge(l *policy.CompiledLimit, t policy.Tier, hit policy.Hit) string {
	text, from, cost := terms(t), "the limit", fmt.Sprint(hit.Cost(t.Cost))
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

func printVerdict(w io.Writer, source *policy.Policy, req node.Request) error {
	cluster, err := sim.New(sim.Config{Policy: source, ClusterSize: 1})
	if err != nil {
		return err
	}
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
