package node

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

const liveLayers = `
clients: {tokens: {tok-1: {client: acme, plan: pro}, tok-2: {client: acme, plan: pro}}}
exempt: {clients: [friend]}
limits:
  - {name: api, rate: 10/hour, plans: {pro: 20/hour}}
  - {name: byip, by: ip, rate: 1000/hour}
  - {name: tenant, by: "header:X-Tenant", rate: 1000/hour}
  - {name: all, by: global, rate: 10000/hour}
  - {name: slots, concurrency: 1000}
  - {name: trial, rate: 1/hour, shadow: true}
`

func liveLayered(t *testing.T) Config { return Config{Policy: rigParse(t, liveLayers)} }

func liveCheck(t *testing.T, r *rig, req Request) Decision {
	t.Helper()
	res, err := r.Check(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	res.Finish()
	return res.Decision
}

func liveOverride(t *testing.T, r *rig, s Subject, o Override, lasts time.Duration) ActiveOverride {
	t.Helper()
	active, err := r.SetOverride(t.Context(), s, o, lasts)
	if err != nil {
		t.Fatal(err)
	}
	return active
}

func TestBlocks(t *testing.T) {
	t.Parallel()
	r := startRig(t, liveLayered(t))
	addr := netip.MustParseAddr
	tenant := func(name string) Request { return Request{Header: map[string][]string{"X-Tenant": {name}}} }
	for _, c := range []struct {
		who         Subject
		limit       string
		label       string
		hit, spared Request
	}{
		{Subject{Client: "acme"}, "", "client acme", Request{Token: "tok-2"}, Request{Client: "other"}},
		{Subject{Client: "friend"}, "", "client friend", Request{Client: "friend"}, Request{Client: "other"}},
		{Subject{Token: "tok-1"}, "", "token #", Request{Token: "tok-1"}, Request{Token: "tok-2"}},
		{
			Subject{Addr: addr("2001:db8::1")}, "", "address 2001:db8::/64",
			Request{Client: "x", Addr: addr("2001:db8::2")}, Request{Addr: addr("2001:db8:0:1::1")},
		},
		{
			Subject{Addr: addr("::ffff:192.0.2.1")}, "byip", "address 192.0.2.1",
			Request{Addr: addr("192.0.2.1")}, Request{Addr: addr("192.0.2.1"), Limits: []string{"api"}},
		},
		{Subject{Key: "t1"}, "", "key #", tenant("t1"), tenant("t2")},
		{Subject{Key: "t1"}, "tenant", "header #", tenant("t1"), tenant("t2")},
	} {
		o := liveOverride(t, r, c.who, Override{Limit: c.limit, Block: true}, time.Hour)
		if d := liveCheck(t, r, c.hit); d.Reason != ReasonBlocked || d.RetryAfter < 59*time.Minute || !strings.HasPrefix(o.Subject, c.label) {
			t.Errorf("%s, shown as %s: got %+v", c.label, o.Subject, d)
		}
		if d := liveCheck(t, r, c.spared); !d.Allowed {
			t.Errorf("%s: another client got %+v", c.label, d)
		}
		if err := r.RemoveOverride(o.ID); err != nil || !liveCheck(t, r, c.hit).Allowed {
			t.Errorf("%s is still blocked: %v", c.label, err)
		}
	}
}

func TestOverrideEndsAndOutlivesARestart(t *testing.T) {
	t.Parallel()
	cfg := liveLayered(t)
	cfg.StateDir = t.TempDir()
	r := startRig(t, cfg)
	liveOverride(t, r, Subject{Client: "brief"}, Override{Block: true}, 50*time.Millisecond)
	liveOverride(t, r, Subject{Client: "long"}, Override{Limit: "slots", Concurrency: policy.NoSlots}, time.Hour)
	awaitEqual(t, "overrides", 1, func() float64 { return r.metric("overrides", "") })
	r.mustClose()
	r = startRig(t, cfg)
	if brief, long := liveCheck(t, r, Request{Client: "brief"}), liveCheck(t, r, Request{Client: "long"}); !brief.Allowed || long.Allowed {
		t.Errorf("got %+v and %+v", brief, long)
	}
}

func TestBadOverridesSayWhy(t *testing.T) {
	t.Parallel()
	r := startRig(t, liveLayered(t))
	acme, rate := Subject{Client: "acme"}, policy.PerHour(1)
	for _, c := range []struct {
		who  Subject
		o    Override
		want string
	}{
		{acme, Override{Limit: "api"}, "one of"},
		{acme, Override{Limit: "api", Block: true, Rate: rate}, "one of"},
		{acme, Override{Rate: rate}, "name the limit"},
		{acme, Override{Limit: "nope", Rate: rate}, "unknown limit"},
		{acme, Override{Limit: "slots", Rate: rate}, "give a concurrency"},
		{acme, Override{Limit: "slots", Concurrency: -1}, "negative"},
		{acme, Override{Limit: "api", Concurrency: 1}, "give a rate"},
		{acme, Override{Limit: "api", Rate: policy.PerHour(-1)}, "negative"},
		{acme, Override{Limit: "all", Block: true}, "all clients together"},
		{acme, Override{Limit: "byip", Block: true}, "by address"},
		{acme, Override{Limit: "tenant", Block: true}, "by a header"},
		{acme, Override{Limit: "trial", Block: true}, "shadow"},
		{Subject{Token: "made-up"}, Override{Limit: "api", Rate: rate}, "no account"},
		{Subject{}, Override{Limit: "api", Block: true}, "name a client"},
		{Subject{}, Override{Block: true}, "just one"},
		{Subject{Client: "acme", Token: "tok-1"}, Override{Block: true}, "just one"},
	} {
		if _, err := r.SetOverride(t.Context(), c.who, c.o, time.Hour); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c, err, c.want)
		}
	}
	if _, err := r.SetOverride(t.Context(), acme, Override{Block: true}, 0); err == nil || len(r.Overrides()) != 0 {
		t.Errorf("got %v and %v", err, r.Overrides())
	}
}

func TestUsageWaitsForASlowPlanSource(t *testing.T) {
	t.Parallel()
	cfg := liveLayered(t)
	cfg.Plans = policy.SourceFunc(func(_ context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
		time.Sleep(30 * time.Millisecond) // longer than a check waits
		if token != policy.DigestToken("tok-db") {
			return policy.Account{}, false, errors.New("down")
		}
		return policy.Account{Client: "globex", Plan: "pro"}, true, nil
	})
	r := startRig(t, cfg)
	liveCheck(t, r, Request{Client: "globex"})
	all, err := r.Usage(t.Context(), "", Subject{Token: "tok-db"})
	if err != nil || len(all) != 3 {
		t.Fatalf("got %+v, %v; want the three limits by client", all, err)
	}
	if u := all[0]; u.Name != "api" || u.Subject != "client globex" || u.Used != 1 || u.Limit != 20 || u.Remaining != 19 {
		t.Errorf("got %+v", u)
	}
	if _, err := r.Usage(t.Context(), "", Subject{Token: "tok-other"}); !errors.Is(err, ErrPlanSource) {
		t.Errorf("with the source down: %v", err)
	}
	liveOverride(t, r, Subject{Token: "tok-other"}, Override{Block: true}, time.Hour)
	if d := liveCheck(t, r, Request{Token: "tok-other"}); d.Reason != ReasonBlocked {
		t.Errorf("a token blocked with the source down got %+v", d)
	}
}

func TestUsageFindsATokenThatWasUnknownJustBefore(t *testing.T) {
	t.Parallel()
	var issued atomic.Bool
	cfg := liveLayered(t)
	cfg.Plans = policy.SourceFunc(func(context.Context, policy.TokenDigest) (policy.Account, bool, error) {
		return policy.Account{Client: "globex"}, issued.Load(), nil
	})
	r := startRig(t, cfg)
	liveCheck(t, r, Request{Token: "tok-new"}) // the cache now has it as unknown
	issued.Store(true)
	all, err := r.Usage(t.Context(), "api", Subject{Token: "tok-new"})
	if err != nil || all[0].Subject != "client globex" {
		t.Errorf("got %+v, %v", all, err)
	}
}

func TestADigestThatIsShownIsKeyed(t *testing.T) {
	t.Parallel()
	const token = "Basic YWxpY2U6aHVudGVyMg=="
	// shown returns the token's subject, and the IDs of its notice and its block, in a new cluster.
	shown := func() [3]string {
		heard := make(chan Notice, 2)
		rigs := startRigs(t, 2, Config{
			Policy:   rigParse(t, "limits: [{name: api, by: token, rate: 1/day, notify_at: [100%]}]"),
			OnNotice: func(n Notice) { heard <- n },
		})
		liveCheck(t, rigs[0], Request{Token: token})
		var n Notice
		select {
		case n = <-heard:
		case <-time.After(30 * time.Second):
			t.Fatal("no notice came")
		}
		block := liveOverride(t, rigs[1], Subject{Token: token}, Override{Block: true}, time.Hour)
		awaitEqual(t, "the block on the other node", block.ID+n.Subject, func() (got string) {
			for _, o := range rigs[0].Overrides() {
				got += o.ID + o.Subject
			}
			return got
		})
		plain := policy.DigestToken(token).Hex()
		if all := n.Subject + rigs[1].output.String(); strings.Contains(all, plain[:8]) || !n.Secret || n.Digest != plain[:32] {
			t.Errorf("heard %+v, and showed %s", n, all)
		}
		return [...]string{n.Subject, n.ID, block.ID}
	}
	one, other := shown(), shown()
	for i := range one {
		if one[i] == other[i] {
			t.Errorf("%s follows from the token alone", one[i])
		}
	}
}
