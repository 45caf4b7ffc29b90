package replay

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

// bursty returns three minutes of traffic from 20 clients of unequal pace.
func bursty(seed uint64) string {
	r := rand.New(rand.NewPCG(seed, 0))
	var log strings.Builder
	for range 150 {
		client, ms := fmt.Sprint("192.0.2.", r.IntN(1+r.IntN(20))), r.IntN(180_000)
		for range 1 + r.IntN(4) {
			ms += 20 + r.IntN(400)
			path := []string{"/", "/", "/export", "/ping"}[r.IntN(4)]
			log.WriteString(at(ms, client, "path", path, "duration", fmt.Sprint(r.IntN(3000), "ms")))
		}
	}
	return log.String()
}

func TestPeakAndSpareAreTheLeastThatSuffice(t *testing.T) {
	const costs = ", costs: [{match: {path: /export}, cost: 3}, {match: {path: /ping}, cost: 0}]"
	for _, terms := range []string{
		"rate: %d/min" + costs,
		"rate: %d/17s",
		"rate: %d/min, algorithm: sliding-log" + costs,
		"rate: %d/min, algorithm: fixed-window" + costs,
		"rate: %d/month, algorithm: fixed-window, timezone: Asia/Tokyo",
		"rate: %d/min, algorithm: token-bucket" + costs,
		"rate: %d/min, algorithm: token-bucket, burst: 4" + costs,
		"rate: %d/min, algorithm: leaky-bucket",
		"rate: %d/min, algorithm: leaky-bucket, queue: 3" + costs,
		"rate: %d/min, algorithm: leaky-bucket, burst: 2",
		"concurrency: %d",
	} {
		t.Run(terms, func(t *testing.T) {
			t.Parallel()
			log := bursty(uint64(len(terms)))
			under := func(amount int64) report {
				return reportOf(t, oneLimit("by: ip, "+fmt.Sprintf(terms, amount)), log, "-spare", "75%")
			}
			tier := under(2).Limits[0].Tiers[0]
			peak, spare, mayRefuse := *tier.Peak, *tier.Spare, tier.Clients/4
			if enough, less := under(peak).Refused, under(peak-1).Refused; enough != 0 || less == 0 {
				t.Errorf("the peak of %d refuses %d, and one less refuses %d", peak, enough, less)
			}
			if enough, less := under(spare).RefusedClients, under(spare-1).RefusedClients; enough > mayRefuse || less <= mayRefuse {
				t.Errorf("%d refuses %d clients, and one less refuses %d; %d may be", spare, enough, less, mayRefuse)
			}
		})
	}
}

func TestPeakOfAGlobalLimit(t *testing.T) {
	log := bursty(1)
	for _, terms := range []string{"rate: %d/min", "rate: %d/min, algorithm: token-bucket", "concurrency: %d"} {
		under := func(amount int64) report {
			return reportOf(t, oneLimit("by: global, "+fmt.Sprintf(terms, amount)), log)
		}
		peak := *under(1).Limits[0].Tiers[0].Peak
		if enough, less := under(peak).Refused, under(peak-1).Refused; enough != 0 || less == 0 {
			t.Errorf("%s: the peak of %d refuses %d, and one less refuses %d", terms, peak, enough, less)
		}
	}
}

// The peaks must be those of the keys and tiers that the node charges.
func TestPeaksAgreeWithTheNodeOnWhoIsCounted(t *testing.T) {
	const clients = `
clients:
  default_plan: free
  tokens: {solo: pro, lone: free, a1: {client: acme}, a2: {client: acme}, b1: {client: bolt}, b2: {client: bolt}, m: {client: monitor}}
exempt: {paths: [/healthz], addresses: [192.0.2.9], clients: [monitor]}
`
	r := rand.New(rand.NewPCG(1, 0))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	var log strings.Builder
	for i := range 600 {
		log.WriteString(at(i*50, pick("192.0.2.1", "192.0.2.2", "192.0.2.8", "192.0.2.9", "2001:db8::1", "2001:db8::2", "host.example"),
			"token", pick("", "", "solo", "lone", "a1", "a2", "b1", "b2", "m", "made-up"), "path", pick("/", "/", "/healthz")))
	}
	for by, override := range map[string]string{"client": "acme", "token": "a1", "ip": "192.0.2.2"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			// Under by: ip, a plan would share its counters with the default.
			plan := map[bool]string{true: "unused", false: "pro"}[by == "ip"]
			under := func(amounts map[string]int64) report {
				return reportOf(t, clients+oneLimit(fmt.Sprintf(
					"by: %s, rate: %d/min, plans: {%s: %d/min}, overrides: {%s: %d/min}, exempt: {addresses: [192.0.2.8]}",
					by, amounts["default"], plan, amounts["plan"], override, amounts["override"])), log.String())
			}
			first, peaks := under(nil), map[string]int64{}
			if first.Limits[0].Requests != first.Refused {
				t.Errorf("a limit of 0 met %d requests and refused %d", first.Limits[0].Requests, first.Refused)
			}
			for _, tier := range first.Limits[0].Tiers {
				switch {
				case tier.Override != "":
					peaks["override"] = *tier.Peak
				case tier.Plan != "":
					peaks["plan"] = *tier.Peak
				default:
					peaks["default"] = *tier.Peak
				}
			}
			if refused := under(peaks).Refused; refused != 0 || len(peaks) < 2 {
				t.Errorf("the peaks %v refuse %d", peaks, refused)
			}
			for name := range peaks {
				if peaks[name]--; under(peaks).Refused == 0 {
					t.Errorf("one less for the %s refuses no one: %v", name, peaks)
				}
				peaks[name]++
			}
		})
	}
}

func TestABucketTooSmallForAnyRate(t *testing.T) {
	log := strings.Repeat(at(0, "192.0.2.1"), 5)
	policy := oneLimit("rate: 10/min, algorithm: token-bucket, burst: 3")
	if tier := reportOf(t, policy, log).Limits[0].Tiers[0]; tier.Peak != nil || tier.PeakBurst != 5 {
		t.Errorf("got %+v", tier)
	}
	if out := output(t, policy, log); !strings.Contains(out, "no rate") || !strings.Contains(out, "burst: 5") {
		t.Error(out)
	}
}

func TestInFlight(t *testing.T) {
	log := at(0, "192.0.2.1", "duration", "1s") + at(500, "192.0.2.1", "duration", "3s") +
		at(600, "192.0.2.2", "duration", "2s") + at(1000, "192.0.2.1", "duration", "2s")
	rep := reportOf(t, oneLimit("rate: 600/min, cost: 4"), log)
	// 2.5 requests a second, of 2 s each.
	if f := rep.Limits[0].Tiers[0].InFlight; f.MeanSeconds != 2 || math.Abs(f.Implied-5) > 1e-9 || f.Peak != 2 || rep.PeakInFlight != 3 {
		t.Errorf("got %+v, and %d in all", f, rep.PeakInFlight)
	}
	if got := pattern(decisionsOf(t, oneLimit("concurrency: 1"), log)); got != "+-++" {
		t.Errorf("one slot gave %s", got)
	}
}

func TestPercent(t *testing.T) {
	for text, want := range map[string]int{"99%": 990, "99": 990, "99.9 %": 999, "100%": 1000, "0.01%": 1, "1%": 10} {
		var p percent
		if err := p.Set(text); err != nil || p.of(1000) != want {
			t.Errorf("%s of 1000: got %d, %v", text, p.of(1000), err)
		}
	}
	for _, text := range []string{"0.99", "1", "0%", "101", "NaN", "most", ""} {
		if new(percent).Set(text) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
