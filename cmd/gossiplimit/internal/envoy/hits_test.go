package envoy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/gossiplimit/gossiplimit/node"
)

func withHits(text string, hits int64) *common.RateLimitDescriptor {
	d := parse(text)
	d.HitsAddend, d.IsNegativeHits = wrapperspb.UInt64(uint64(max(hits, -hits))), hits < 0
	return d
}

func (c client) used(limit, key string) int64 {
	return must(c.node.Usage(c.t.Context(), limit, node.Subject{Key: key}))[0].Used
}

// streams counts the requests that are admitted in a row, when each checks with no hits
// and reports its cost at its end.
func (c client) streams(text string, end func()) (admitted int64) {
	for ; admitted < 50 && must(c.send(0, withHits(text, 0))).GetOverallCode() == ok; admitted++ {
		end()
	}
	return admitted
}

func TestABudgetChargedAtAStreamsEndRunsOut(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 3))
	for _, algorithm := range []string{"sliding-window", "sliding-log", "fixed-window", "token-bucket"} {
		c := start(t, "limits: [{name: api, rate: 1000/8760h, algorithm: "+algorithm+"}]")
		for i, cost := range []int64{300, 250, 1000, 5000, 100 + random.Int64N(900), 100 + random.Int64N(900), math.MaxUint32} {
			want := (1000 + cost - 1) / cost
			own, call := fmt.Sprint("own", i), fmt.Sprint("call", i)
			for key, end := range map[string]func(){
				own:  func() { must(c.send(0, withHits("api="+own, cost))) },
				call: func() { must(c.send(uint32(cost), parse("api="+call))) },
			} {
				if got := c.streams("api="+key, end); got != want || c.used("api", key) != want*cost {
					t.Errorf("%s, %s, %d each: %d were admitted and %d used, want %d admitted", algorithm, key, cost, got, c.used("api", key), want)
				}
			}
		}
	}
}

func TestEveryStreamInFlightPaysEveryBudgetOnce(t *testing.T) {
	c := start(t, "limits: [{name: small, by: ip, rate: 1000/hour}, {name: large, by: ip, rate: 100000/hour}]")
	const address = "203.0.113.1"
	must(c.send(0, withHits("remote_address="+address, 0), withHits("path=/chat", 0)))
	for range 10 {
		must(c.send(0, withHits("remote_address="+address, 300), withHits("path=/chat", 300)))
	}
	if small, large := c.used("small", address), c.used("large", address); small != 3000 || large != 3000 {
		t.Errorf("%d and %d are used, want 3000 of each", small, large)
	}
}

// If refused hits counted, a client that keeps sending would never get its limit again.
func TestARefusedRequestPaysNoPrice(t *testing.T) {
	for _, tc := range []struct {
		name, entries string
		hits          int64
		budget        bool
	}{
		{"one hit", "api=a", 1, false},
		{"a price", "api=a", 5, false},
		{"a price for a route", "path=/a", 5, false},
		{"one hit on a budget", "api=a", 1, true},
		{"a price on a budget", "api=a,charge=if_admitted", 5, true},
	} {
		c := start(t, "limits: [{name: api, by: global, match: {path: /a}, rate: 20/8760h}, {name: other, match: {path: /b}, rate: 20/8760h}]")
		must(c.send(0, withHits("other=a", 0)))
		if tc.budget {
			must(c.send(0, withHits("api=a", 0)))
		}
		for range 25 {
			must(c.send(0, withHits(tc.entries, tc.hits)))
			must(c.send(uint32(tc.hits), parse(tc.entries)))
		}
		if got := c.used("api", ""); got != 20 {
			t.Errorf("%s: %d are used, want 20", tc.name, got)
		}
	}
}

func TestTheAnswerToRefusedHitsCountsThem(t *testing.T) {
	c := start(t, "limits: [{name: api, rate: 100/100h, algorithm: token-bucket}]")
	must(c.send(90, parse("api=a")))
	r := must(c.send(20, parse("api=a,charge=always")))
	// 110 are used, and one comes back each hour.
	if st := r.GetStatuses()[0]; st.GetCode() != over || st.GetLimitRemaining() != 0 || st.GetDurationUntilReset().AsDuration() < 29*time.Hour {
		t.Errorf("got %v, want nothing left and a wait of 30 hours", r)
	}
}

func TestNegativeHitsGiveBack(t *testing.T) {
	for _, algorithm := range []string{"sliding-window", "sliding-log", "fixed-window", "token-bucket"} {
		c := start(t, "limits: [{name: api, rate: 1000/8760h, algorithm: "+algorithm+"}]")
		random, used := rand.New(rand.NewPCG(14, 4)), int64(0)
		for range 40 {
			hits := random.Int64N(1400) - 700
			used = max(0, used+hits)
			st := must(c.send(0, withHits("api=a,charge=always", hits))).GetStatuses()[0]
			if c.used("api", "a") != used || int64(st.GetLimitRemaining()) != max(0, 1000-used) || (st.GetCode() == ok) != (hits < 0 || used <= 1000) {
				t.Fatalf("%s: after %d hits %d are used, want %d; the answer is %v", algorithm, hits, c.used("api", "a"), used, st)
			}
		}
		if got := c.mistakes(); len(got) > 0 {
			t.Errorf("%s: the mistakes counted are %v", algorithm, got)
		}
	}
}

func TestHitsGivenBackOnAnotherNode(t *testing.T) {
	const text = "limits: [{name: api, rate: 1000/8760h}]"
	a := start(t, text)
	b := start(t, text, a.node.GossipAddr())
	await := func(c client, want int64) {
		for deadline := time.Now().Add(30 * time.Second); c.used("api", "a") != want; time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%d are used, want %d", c.used("api", "a"), want)
			}
		}
	}
	must(a.send(1200, parse("api=a,charge=always")))
	await(b, 1200)
	must(b.send(0, withHits("api=a", -500)))
	await(a, 700)
}

func TestARefundReachesEarlierSlices(t *testing.T) {
	c := start(t, "limits: [{name: api, rate: 1000/10m, algorithm: sliding-log}]")
	must(c.send(300, parse("api=a")))
	time.Sleep(30 * time.Millisecond) // three slices
	must(c.send(0, withHits("api=a", -100)))
	if got := c.used("api", "a"); got != 200 {
		t.Errorf("%d are used, want 200", got)
	}
}

func TestAStreamEndsOnAnotherNodeThanItsCheck(t *testing.T) {
	const text = "limits: [{name: api, rate: 1000/8760h}]"
	a := start(t, text)
	b := start(t, text, a.node.GossipAddr())
	await := func(what string, holds func() bool) {
		for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("timed out waiting until", what)
			}
		}
	}
	await("the nodes have met", func() bool { return b.node.Ready() && a.node.Members() == 2 })
	spent := int64(0)
	admitted := a.streams("api=a", func() {
		must(b.send(0, withHits("api=a", 300)))
		spent += 300
		await("the stream's cost has counted", func() bool { return a.used("api", "a") == spent })
	})
	if admitted != 4 {
		t.Errorf("%d were admitted, want 4", admitted)
	}
}
