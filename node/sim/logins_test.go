package sim

import (
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	loginLimit  = `limits: [{name: login, by: "query:user", rate: 5/15m, count_status: [401], reset_status: [204]`
	loginPolicy = loginLimit + "}]"
	banPolicy   = loginLimit + ", ban: {for: 1m, up_to: 4m}}]"
)

var ann = node.Request{Query: "user=ann"}

func TestFiveOf200GuessesAtOnceReachTheHandler(t *testing.T) {
	for _, s := range []setting{nearLinks, realZones, farZones} {
		for name, text := range map[string]string{"no ban": loginPolicy, "ban": banPolicy} {
			for seed := range measuredSeeds() {
				c := startTenancy(t, Config{Nodes: 20, Seed: seed, Network: s.network}, text)
				reached := 0
				for wave := range 3 {
					for i := range 200 {
						c.must(c.Check(i%20, ann, func(o Outcome) {
							if o.Allowed {
								reached++
								c.After(50*time.Millisecond, func() { o.FinishStatus(401) })
							}
						}))
					}
					if c.Run(150 * time.Millisecond); reached != 5 {
						t.Errorf("%s, %s, seed %d: %d after wave %d", s.name, name, seed, reached, wave)
						break
					}
				}
			}
		}
	}
}

func (c *tenancy) login(status, times int) {
	c.t.Helper()
	for i := range times {
		out := c.ask(ann)
		if !out.Allowed {
			c.t.Fatalf("login %d with status %d: %+v", i, status, out.Decision)
		}
		out.FinishStatus(status)
		c.Run(5 * time.Millisecond)
	}
}

func TestStatusesGiveBackAndReset(t *testing.T) {
	for seed := range uint64(3) {
		c := startTenancy(t, Config{Nodes: 5, Seed: seed}, loginPolicy)
		c.login(200, 12)
		c.login(401, 1+int(seed))
		c.login(204, 1)
		c.login(401, 2)
		c.login(500, 4)
		c.expectAdmitted("after two failures", 3, ann)
	}
}

func (c *tenancy) expectBan(length time.Duration) {
	c.t.Helper()
	if out := c.expectAdmitted("before a ban", 5, ann); out.Reason != node.ReasonBanned || out.RetryAfter != length {
		c.t.Fatalf("want a ban of %v, got %+v", length, out.Decision)
	}
}

func TestBansDoubleEndAndAreForgotten(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, banPolicy)
	for _, length := range []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute, 4 * time.Minute} {
		c.expectBan(length)
		c.Skip(length - time.Second)
		for range c.Nodes() {
			if out := c.ask(ann); out.Reason != node.ReasonBanned || out.RetryAfter > time.Second {
				t.Fatalf("a second before the end of %v: %+v", length, out.Decision)
			}
		}
		c.Run(time.Second)
	}
	c.Skip(5 * time.Minute)
	c.expectBan(time.Minute)
	// Failures from just before the ban would be forgotten still count after that.
	c.Skip(15 * time.Minute)
	c.login(401, 4)
	c.Skip(10 * time.Minute)
	c.expectAdmitted("late failures", 1, ann)
}

func TestABanReachesANewNodeOutlivesAPolicyAndIsLiftedByAReset(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, banPolicy)
	c.expectBan(time.Minute)
	c.must(c.SetPolicy(0, startTenancy(t, Config{}, loginLimit+", ban: {for: 1m, up_to: 9h}}]").cfg.Policy, ""))
	_, err := c.Add()
	c.must(err)
	c.Run(10 * time.Second)
	for i := range c.Nodes() {
		if dec, err := c.Peek(i, ann); err != nil || dec.Reason != node.ReasonBanned {
			t.Errorf("node %d: %+v, %v", i, dec, err)
		}
	}
	c.must(c.ResetUsage(3, "login", node.Subject{Key: "ann"}))
	c.Run(time.Second)
	c.expectBan(time.Minute)
}

func TestAResetLiftsABanThatItsNodeHasNotHeardOf(t *testing.T) {
	ann := node.Request{Query: ann.Query, Client: "acme"}
	for by, of := range map[string]node.Subject{
		`"query:user"`:           {Key: "ann"},
		`["query:user"]`:         {Client: "acme"}, // only the members' refusals lead to the counter
		`[client, "query:user"]`: {Client: "acme", Key: "ann"},
	} {
		for _, delay := range []time.Duration{0, 5 * time.Millisecond, 100 * time.Millisecond} {
			c := startTenancy(t, Config{Nodes: 3}, "limits: [{name: login, rate: 5/15m, ban: {for: 1m, up_to: 4m}, by: "+by+"}]")
			guess := func(times int) {
				t.Helper()
				for i := range times {
					if out := c.ask(ann); !out.Allowed {
						t.Fatalf("by %s, reset after %v, guess %d: %+v", by, delay, i, out.Decision)
					}
				}
			}
			for range 3 {
				guess(5)
				c.Run(time.Second)
				var out *Outcome
				c.must(c.Check(0, ann, func(o Outcome) { out = &o }))
				for out == nil {
					c.Run(10 * time.Microsecond)
				}
				if out.Reason != node.ReasonBanned || out.RetryAfter != time.Minute {
					t.Fatalf("by %s: want a first ban, got %+v", by, out.Decision)
				}
				c.Run(delay)
				_ = c.ResetUsage(1, "login", of) // a name alone leads to no counter, and it goes on
				c.Run(30 * time.Second)
			}
			// The count outlasts the ban that was lifted.
			guess(4)
			c.Skip(10 * time.Minute)
			c.expectAdmitted(by, 1, ann)
		}
	}
}

func TestASuccessfulLoginForgetsEarlierBans(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, banPolicy)
	c.expectBan(time.Minute)
	c.Skip(time.Minute)
	c.login(204, 1)
	c.Run(time.Second)
	c.expectBan(time.Minute)
}

func TestABannedKeyIsOneEntry(t *testing.T) {
	keys := sized(500, 1_000_000)
	c := startTenancy(t, Config{Nodes: 2, MaxKeys: 2*keys + 1000}, "limits: [{name: login, rate: 1/15m, ban: 1h}]")
	var heap [2]runtime.MemStats
	for round := range heap {
		for i := range keys {
			c.must(c.Check(i%2, node.Request{Key: fmt.Sprint(i)}, func(Outcome) {}))
			c.Run(200 * time.Microsecond)
		}
		c.Run(20 * time.Second)
		runtime.GC()
		runtime.ReadMemStats(&heap[round])
	}
	t.Logf("banned keys take %.2f times the memory of counted ones", float64(heap[1].HeapAlloc)/float64(heap[0].HeapAlloc))
	for number, m := range c.members {
		banned := 0
		for i := range keys {
			if dec, err := c.Peek(number, node.Request{Key: fmt.Sprint(i)}); err == nil && dec.Reason == node.ReasonBanned {
				banned++
			}
		}
		if got := m.engine.Stats(m.now()).Keys; int(got) != keys || banned != keys || len(c.Overrides(number)) > 0 {
			t.Errorf("node %d has %d entries and %d bans, want %d of each", number, got, banned, keys)
		}
	}
}

func TestAnOperatorLiftsABanUnderAList(t *testing.T) {
	req := node.Request{Addr: netip.MustParseAddr("192.0.2.1"), Query: "user=ann,b", Attrs: map[string]string{"org": "acme"}}
	for by, of := range map[string]node.Subject{
		`[ip, "query:user"]`:         {Addr: req.Addr, Key: "ann,b"},
		`["query:user", ip]`:         {Addr: req.Addr, Key: "ann,b"},
		`["attr:org", "query:user"]`: {Key: "acme,ann,b"},
	} {
		c := startTenancy(t, Config{}, "limits: [{name: login, rate: 2/hour, ban: 1h, by: "+by+"}]")
		c.expectAdmitted(by, 2, req)
		if err := c.ResetUsage(0, "login", node.Subject{Key: "acme"}); err == nil {
			t.Errorf("%s: half of a subject was taken for all of it", by)
		}
		c.must(c.ResetUsage(0, "login", of))
		c.expectAdmitted(by+", after a reset", 2, req)
	}
}

func TestAKeyIsStillLimitedOnceThePolicyDropsItsBan(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 2}, banPolicy)
	c.expectBan(time.Minute)
	c.Run(30 * time.Second)
	c.must(c.SetPolicy(0, startTenancy(t, Config{}, loginPolicy).cfg.Policy, ""))
	c.Run(time.Second)
	c.expectAdmitted("without the ban", 5, ann)
	c.Run(30 * time.Second)
	c.expectAdmitted("after some sweeps", 0, ann)
}

func TestABanKeepsTheCountOfAWindowThatTermsLengthen(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, banPolicy)
	req := ann
	req.Terms = map[string]policy.Terms{"login": {Rate: policy.Per(5, 24*time.Hour)}}
	c.expectAdmitted("before the ban", 5, req)
	c.Skip(time.Minute)
	c.Run(time.Second)
	for range 4 {
		c.ask(req)
	}
	c.Skip(12 * time.Hour)
	c.expectAdmitted("half a window later", 1, req)
}

func TestALiftedBanStaysLiftedUnderALongerWindow(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, loginLimit+", ban: {for: 1h, up_to: 2h}}]")
	req := ann
	req.Terms = map[string]policy.Terms{"login": {Rate: policy.Per(5, 24*time.Hour)}}
	c.expectAdmitted("before the ban", 5, req)
	c.Run(time.Second)
	c.must(c.ResetUsage(0, "login", node.Subject{Key: "ann"}))
	c.Run(time.Second)
	c.Skip(2*time.Hour + 50*time.Minute) // a ban that had not been lifted would still double the next
	c.expectBan(time.Hour)
}
