package check

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// probe finds a request's terms and counter by experiment on the real decision
// path, so that an explanation cannot drift from what a node does. It runs a copy
// of the policy in which every tier admits, and has an amount of its own by which
// a decision gives it away. The copy exempts no paths.
type probe struct {
	policy  *policy.Compiled
	cluster *sim.Cluster
}

func newProbe(source *policy.Policy) (*probe, error) {
	marked := &policy.Policy{Clients: source.Clients, Exempt: withoutPaths(source.Exempt)}
	for _, l := range source.Limits {
		amount := int64(1)
		mark := func(tiers map[string]policy.Terms) map[string]policy.Terms {
			out := make(map[string]policy.Terms, len(tiers))
			for name := range tiers {
				amount++
				out[name] = policy.Terms{Rate: policy.PerHour(amount)}
			}
			return out
		}
		marked.Limits = append(marked.Limits, policy.Limit{
			Name: l.Name, Match: l.Match, By: l.By, Exempt: withoutPaths(l.Exempt),
			Rate: policy.PerHour(1), Plans: mark(l.Plans), Overrides: mark(l.Overrides),
		})
	}
	compiled, err := marked.Compile()
	if err != nil {
		return nil, err
	}
	cluster, err := sim.New(sim.Config{Policy: marked})
	return &probe{policy: compiled, cluster: cluster}, err
}

func withoutPaths(e policy.Exempt) policy.Exempt {
	e.Paths = nil
	return e
}

// tier charges the request to a limit, and returns the index of the tier that it
// met, or -1 if its client is exempt.
func (p *probe) tier(limit int, req node.Request) (int, error) {
	l := p.policy.Limit(limit)
	req.Limits = []string{l.Name()}
	d, err := decide(p.cluster, req)
	for i := range l.NumTiers() {
		if l.Tier(i).Rule.Amount == d.Limit {
			return i, err
		}
	}
	return -1, err
}

// counter names whom tier has charged: the part of the request that, alone, finds the charge.
func (p *probe) counter(limit int, req node.Request) (string, error) {
	l := p.policy.Limit(limit)
	account, _ := p.policy.Account(policy.DigestToken(req.Token))
	client, address := cmp.Or(req.Client, account.Client), req.Addr.Unmap().String()
	if prefix, err := req.Addr.Prefix(p.policy.IPv6Prefix()); err == nil && req.Addr.Unmap().Is6() {
		address = prefix.String()
	}
	for _, part := range []struct {
		name string
		req  node.Request
	}{
		{"everyone together", node.Request{}},
		{"client " + plain(client), node.Request{Client: client}},
		{"its token", node.Request{Token: req.Token}},
		{"its " + l.Header(), node.Request{Header: req.Header}},
		{"address " + plain(address), node.Request{Addr: req.Addr}},
	} {
		if used, err := p.cluster.Usage(0, l.Name(), part.req); used > 0 || err != nil {
			return part.name, err
		}
	}
	return "", fmt.Errorf("limit %q charged no counter", l.Name())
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
