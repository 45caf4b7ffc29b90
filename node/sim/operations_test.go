package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	proFactor = 10
	planTTL   = 2 * time.Second
	// synced is time enough for a change to reach every node.
	synced = 250 * time.Millisecond
)

var (
	limitNames   = [2]string{"api", "bulk"}
	limitWindows = [2]time.Duration{time.Second, time.Hour}
)

// service is a trial of all that lies above the engine. Clients, operators and deploys
// take turns, and every verdict and reading is compared with the model's.
type service struct {
	*trial
	planSource Plans
	size       int // the nodes that take requests; a canary comes after them
	algorithms [2]bucket.Algorithm
	accounts   []*account
	open       []*openRequest
	err        error

	standing
	deployed    file
	earlier     []file // that were deployed, or tried on a canary
	canary      int    // its number, or 0
	afterCanary standing
	files       int64
}

// standing is the policy in force, and the last file that the cluster took. They differ
// after a change by API, which more nodes with that same file do not undo.
type standing struct{ inForce, lastFile file }

// openRequest has been admitted, and has yet to give its true cost.
type openRequest struct {
	Outcome
	by      *account
	on      *member
	cost    int64
	entries [2]*entry
}

func newService(r *rand.Rand) (*service, error) {
	s := &service{trial: &trial{dice: r}, size: 2 + r.IntN(4)}
	for i := range s.algorithms {
		s.algorithms[i] = oneOf(r, bucket.TokenBucket, bucket.TokenBucket, bucket.TokenBucket, bucket.SlidingWindow, bucket.SlidingLog, bucket.FixedWindow)
	}
	s.accounts = []*account{{token: "first", pro: true}, {token: "second"}}
	s.deployed = s.newFile()
	s.standing = standing{s.deployed, s.deployed}
	var err error
	s.planSource = Plans{Source: policy.SourceFunc(s.lookUp), Delay: 3 * time.Millisecond, TTL: planTTL}
	s.Cluster, err = New(Config{
		Nodes: s.size, Seed: r.Uint64(), Network: drawNetwork(r), Policy: s.policyOf(s.deployed),
		Start: time.Date(2026, time.March, 1, 10, 0, 0, 0, time.UTC).Add(time.Duration(r.Int64N(int64(time.Hour)))),
	}.WithPlans(&s.planSource))
	if err != nil {
		return nil, err
	}
	s.tell("%d nodes, %v, %v, %+v", s.size, s.algorithms, s.deployed, s.cfg.Network)
	s.warmCaches()
	return s, nil
}

func (s *service) lookUp(_ context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
	pro := slices.ContainsFunc(s.accounts, func(a *account) bool { return a.pro && policy.DigestToken(a.token) == token })
	if pro {
		return policy.Account{Plan: "pro"}, true, nil
	}
	return policy.Account{Plan: "free"}, true, nil
}

// newFile differs from every other.
func (s *service) newFile() file {
	s.files++
	return file{amounts: [2]int64{5 + s.dice.Int64N(30), 1000*(10+s.dice.Int64N(100)) + s.files}}
}

func (s *service) policyOf(f file) *policy.Policy {
	p := &policy.Policy{Clients: policy.Clients{DefaultPlan: "free"}}
	for i, amount := range f.amounts {
		p.Limits = append(p.Limits, policy.Limit{
			Name: limitNames[i], By: policy.ByToken, Algorithm: s.algorithms[i], Rate: policy.Per(amount, limitWindows[i]),
			Plans: map[string]policy.Terms{"pro": {Rate: policy.Per(proFactor*amount, limitWindows[i])}},
		})
	}
	if f.renamed {
		p.Limits[0].Name = "public"
	}
	return p
}

func (s *service) fail(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
		s.tell("%v", s.err)
	}
}

func (s *service) must(err error) {
	if err != nil {
		s.fail("%w", err)
	}
}

// ruleFor returns the terms that apply to an account now, if it is taken to be pro or not.
func (s *service) ruleFor(a *account, limit int, pro bool) bucket.Rule {
	amount := s.inForce.amounts[limit]
	if limit == 0 && s.inForce.renamed {
		amount = s.deployed.amounts[limit]
	}
	if pro {
		amount *= proFactor
	}
	if o := a.overrides[limit]; s.now < o.until && o.amount > 0 {
		amount = o.amount
	}
	return bucket.Rule{Algorithm: s.algorithms[limit], Amount: amount, Window: limitWindows[limit]}
}

// expect returns an account's amount of a limit, and the range of its usage.
func (s *service) expect(a *account, limit int) (amount, least, most int64) {
	rule := s.ruleFor(a, limit, a.pro)
	a.tabs[limit].note(rule)
	least, most = a.tabs[limit].usage(s.now, int64(s.size))
	return rule.Amount, least, most
}

func (s *service) blocked(a *account, limit int) bool {
	return s.now < a.overrides[limit].until && a.overrides[limit].amount == 0
}

// pass lets time pass, but does not stop where clocks may differ on an override's end.
func (s *service) pass(d time.Duration) {
	s.Run(d)
	for _, a := range s.accounts {
		for _, o := range a.overrides {
			if time.Duration(o.until-s.now).Abs() < 3*time.Millisecond {
				s.pass(6 * time.Millisecond)
			}
		}
	}
}

func (s *service) warmCaches() {
	for number := range s.size {
		for _, a := range s.accounts {
			_, err := s.UsageOf(number, "bulk", node.Subject{Token: a.token})
			s.must(err)
		}
	}
	s.pass(5 * time.Millisecond)
}

// request sends one, and checks its verdict. It returns nil for a refusal.
func (s *service) request(a *account, number int, limits []int, cost int64, cold bool) *openRequest {
	req, fits, exceeds, judged := node.Request{Token: a.token, Cost: cost}, true, false, true
	for _, i := range limits {
		amount, least, most := s.expect(a, i)
		req.Limits = append(req.Limits, limitNames[i])
		fits = fits && most+cost <= amount && !s.blocked(a, i)
		exceeds = exceeds || least+cost > amount+max(amount/10, 2*int64(s.size)) || s.blocked(a, i)
		// With no plan at hand a node goes by the key's last rule, or else by the default plan.
		if b := &a.tabs[i]; cold && (!b.counted(s.now) || len(b.rules) > 1) {
			b.note(s.ruleFor(a, i, false))
			judged = false
		}
	}
	if cold {
		s.planSource.forget(s.members[number])
	}
	var admitted *openRequest
	s.must(s.Check(number, req, func(o Outcome) {
		if judged && (o.Allowed && exceeds || !o.Allowed && fits) {
			s.fail("%s, cost %d on node %d, cold %v: %+v", a.token, cost, number, cold, o.Decision)
		}
		if o.Allowed {
			admitted = &openRequest{Outcome: o, by: a, on: s.members[number], cost: cost}
			for _, i := range limits {
				admitted.entries[i] = a.tabs[i].charge(s.now, cost)
				amount, _, most := s.expect(a, i)
				a.tabs[i].overdrawn = a.tabs[i].overdrawn || most > amount
			}
		}
	}))
	s.pass(4 * time.Millisecond)
	if cold {
		s.warmCaches()
	}
	return admitted
}

// stream sends an account's requests one by one. Meanwhile an operator may look on, who
// does not know its plan, and a node's plan cache may go cold.
func (s *service) stream(a *account) {
	r := s.dice
	limits := oneOf(r, []int{0}, []int{0}, []int{1}, []int{0, 1}, []int{1, 0})
	amount, _, _ := s.expect(a, slices.Min(limits))
	count, gap, spread := 1+r.IntN(100), time.Duration(logUniform(r, 5e6, 1e8)), oneOf(r, 1, s.size)
	costliest := max(1, int64(float64(amount)*gap.Seconds()*logUniform(r, 0.2, 3)))
	if slices.Min(limits) == 1 {
		costliest = max(1, amount/oneOf[int64](r, 30, 1000, amount))
	}
	looks, cools := r.IntN(2) == 0, r.IntN(3) == 0
	s.tell("%s: %d requests of cost 1..%d under %v, %v apart on %d nodes; onlooker %v, cold caches %v", a.token, count, costliest, limits, gap, spread, looks, cools)
	for range count {
		if cools && r.IntN(10) == 0 {
			s.request(a, r.IntN(s.size), limits, 1, true)
		}
		if looks && r.IntN(5) == 0 {
			_, err := s.UsageOf(r.IntN(s.size), "", node.Subject{Token: a.token, Plan: oneOf(r, "free", "free", "pro")})
			s.must(err)
		}
		s.request(a, r.IntN(spread), limits, 1+r.Int64N(costliest), false)
		s.pass(gap)
	}
}

// estimate opens a request whose cost is a guess.
func (s *service) estimate(a *account) { s.estimateUnder(a, oneOf(s.dice, []int{1}, []int{0, 1})) }

func (s *service) estimateUnder(a *account, limits []int) {
	amount, _, _ := s.expect(a, limits[0])
	cost := 1 + s.dice.Int64N(amount/2+1)
	s.tell("%s: an estimate of %d under %v", a.token, cost, limits)
	if o := s.request(a, s.dice.IntN(s.size), limits, cost, false); o != nil {
		s.open = append(s.open, o)
	}
}

// longRequest is finished after many small ones, each at a time of its own.
func (s *service) longRequest(a *account) {
	s.estimateUnder(a, []int{1})
	count, gap := 50+s.dice.IntN(60), time.Duration(logUniform(s.dice, 9e7, 2e8))
	s.tell("%s: %d requests of cost 1 under [1], %v apart", a.token, count, gap)
	for range count {
		s.request(a, s.dice.IntN(s.size), []int{1}, 1, false)
		s.pass(gap)
	}
	s.finish(a)
}

// finish gives the latest open request its true cost, which never overdraws a limit.
func (s *service) finish(*account) {
	if len(s.open) == 0 {
		return
	}
	o := s.open[len(s.open)-1]
	s.open = s.open[:len(s.open)-1]
	var costs []node.Cost
	for i, e := range o.entries {
		if e == nil || o.on.dead {
			continue
		}
		amount, _, most := s.expect(o.by, i)
		units := oneOf(s.dice, 0, s.dice.Int64N(o.cost), min(10, o.cost), o.cost+s.dice.Int64N(max(1, amount-most)))
		costs = append(costs, node.Cost{Limit: limitNames[i], Units: units})
		if units < o.cost {
			o.by.tabs[i].refund(s.now, e, o.cost-units)
		} else {
			o.by.tabs[i].charge(s.now, units-o.cost)
		}
	}
	s.tell("%s: the estimate of %d on node %d is finished at %v", o.by.token, o.cost, o.on.number, costs)
	o.FinishWith(costs...)
}

func (s *service) reset(a *account) {
	limit := oneOf(s.dice, "", "api", "bulk")
	s.tell("%s: reset %q", a.token, limit)
	s.must(s.ResetUsage(s.dice.IntN(s.size), limit, node.Subject{Token: a.token}))
	for i, name := range limitNames {
		if limit == "" || limit == name {
			a.tabs[i].entries = nil
		}
	}
}

func (s *service) override(a *account) {
	r, limit := s.dice, s.dice.IntN(2)
	g := &a.overrides[limit]
	if s.now < g.until && r.IntN(2) == 0 {
		s.tell("%s: remove the override of %s", a.token, limitNames[limit])
		s.must(s.RemoveOverride(r.IntN(s.size), g.id))
		*g = grant{}
		return
	}
	lasts := time.Duration(logUniform(r, 1e9, 1e11))
	*g = grant{amount: oneOf[int64](r, 0, 1, 1) * s.newFile().amounts[limit] * oneOf[int64](r, 1, 30), until: s.now + int64(lasts)}
	o := node.Override{Limit: limitNames[limit], Block: true}
	if g.amount > 0 {
		o.Block, o.Rate = false, policy.Per(g.amount, limitWindows[limit])
	}
	s.tell("%s: override %s with %d for %v", a.token, o.Limit, g.amount, lasts)
	var err error
	g.id, err = s.SetOverride(r.IntN(s.size), node.Subject{Token: a.token}, o, lasts)
	s.must(err)
}

func (s *service) changePlan(a *account) {
	a.pro = !a.pro
	s.tell("%s: pro %v", a.token, a.pro)
	s.pass(planTTL)
	s.warmCaches()
}

// compare reads every usage on every node.
func (s *service) compare() {
	for _, a := range s.accounts {
		for i, name := range limitNames {
			amount, least, most := s.expect(a, i)
			for number := range s.size {
				all, err := s.UsageOf(number, name, node.Subject{Token: a.token})
				switch {
				case err != nil:
					s.fail("node %d: %w", number, err)
				case s.blocked(a, i) != (all[0].Reason == node.ReasonBlocked):
					s.fail("%s: node %d has %s as %v", a.token, number, name, all[0].Reason)
				case !s.blocked(a, i) && (all[0].Limit != amount || all[0].Used < least || all[0].Used > most):
					s.fail("%s: node %d has %d of %d of %s used, want %d..%d of %d", a.token, number, all[0].Used, all[0].Limit, name, least, most, amount)
				}
			}
			// The true cost of an open request drains by the key's last terms, until the next request.
			open := slices.ContainsFunc(s.open, func(o *openRequest) bool { return o.by == a && o.entries[i] != nil })
			if most == 0 && !open && !a.tabs[i].recent(s.now) {
				a.tabs[i].emptied(s.ruleFor(a, i, a.pro))
			}
		}
	}
}

func TestSearchOperations(t *testing.T) { searchSeeds(t, 30, tryOperations) }

// Each of these once failed.
func TestHardSeedsOfTheSearchOfOperations(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{
		14471,  // a cold plan cache hid an override
		495937, // a check was granted under terms that had ended
		496695, // a copy of the table dropped a part of a token
		500316, // a refund was lost
	} {
		if _, err := tryOperations(rand.New(rand.NewPCG(seed, 1))); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func tryOperations(r *rand.Rand) (*trial, error) {
	steps := []func(*service, *account){
		(*service).stream, (*service).stream, (*service).stream, (*service).estimate, (*service).finish, (*service).longRequest,
		(*service).longRequest, (*service).reset, (*service).override, (*service).changePlan,
		(*service).setPolicy, (*service).toggleCanary, (*service).toggleCanary, (*service).deploy,
	}
	s, err := newService(r)
	if err != nil {
		return nil, err
	}
	for left := 4 + r.IntN(12); left > 0 && s.err == nil; left-- {
		oneOf(r, steps...)(s, oneOf(r, s.accounts[0], s.accounts[0], s.accounts[1]))
		s.pass(synced)
		s.compare()
	}
	return s.trial, s.err
}
