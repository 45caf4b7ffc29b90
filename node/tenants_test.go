package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestAReceiptFinishedElsewhereFiresANotice(t *testing.T) {
	t.Parallel()
	heard, release := make(chan Notice, 2), make(chan struct{})
	defer close(release)
	rigs := startRigs(t, 2, Config{
		Policy: rigParse(t, "limits: [{name: spend, rate: 1000/hour, notify_at: [80%]}, {name: jobs, concurrency: 1}]"),
		Plans: policy.ContractFunc(func(context.Context, policy.TokenDigest) (policy.Contract, bool, error) {
			terms := map[string]policy.Terms{"spend": {Rate: policy.PerHour(2000)}}
			return policy.Contract{Account: policy.Account{Client: "acme"}, Terms: terms}, true, nil
		}),
		PlanWait: 10 * time.Second,
		OnNotice: func(n Notice) {
			heard <- n
			<-release
		},
	})
	req := Request{Token: "secret", Cost: 10}
	res, err := rigs[0].Check(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	receipt := res.Receipt()
	res.Finish()
	if err := rigs[1].FinishReceipt(t.Context(), receipt, 200, Cost{Units: 1700}); err != nil {
		t.Fatal(err)
	}
	select {
	case n := <-heard:
		if n.Client != "acme" || n.Percent != 80 || n.Used != 1700 || n.Amount != 2000 || n.Digest != policy.DigestToken("acme").Hex()[:32] {
			t.Errorf("heard %+v", n)
		}
	case <-time.After(30 * time.Second):
		t.Fatal("no notice came")
	}
	// The callback has yet to return.
	if res, err = rigs[0].Check(t.Context(), req); err != nil || !res.Allowed || res.Limits[0].Remaining != 290 {
		t.Errorf("the next check: %+v, %v", res, err)
	}
}

// BenchmarkTermsAgainstPlain reports what a check costs if each of 100,000 tenants has its
// own rate, as a multiple of one under the policy's. The two take turns.
func BenchmarkTermsAgainstPlain(b *testing.B) {
	const tenants, batch, stride = 100_000, 1000, 7919
	n := checkStart(b, "limits: [{name: plain, rate: 1000000/hour}, {name: own, rate: 1/hour}]")
	names := make([]string, tenants)
	for i := range names {
		names[i] = fmt.Sprint("tenant-", i)
	}
	ctx, reached := b.Context(), map[string]int{"own": tenants / 2 * stride % tenants} // apart, so that neither warms the other's names
	run := func(limit string, terms map[string]policy.Terms, checks int) time.Duration {
		req, next, start := Request{Limits: []string{limit}, Terms: terms}, reached[limit], time.Now()
		for range checks {
			next = (next + stride) % tenants
			if req.Client = names[next]; terms != nil {
				terms[limit] = policy.Terms{Rate: policy.PerHour(int64(1_000_000 + next))}
			}
			if res, err := n.Check(ctx, req); err != nil || !res.Allowed {
				b.Fatal(res, err)
			}
		}
		reached[limit] = next
		return time.Since(start)
	}
	terms := map[string]policy.Terms{}
	run("plain", nil, tenants)
	run("own", terms, tenants)
	var ratios []float64
	for b.Loop() {
		ratios = append(ratios, float64(run("own", terms, batch))/float64(run("plain", nil, batch)))
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "terms/plain")
}

func TestANoticeThatHangsDelaysNoOther(t *testing.T) {
	t.Parallel()
	taken := make(chan string, 50)
	n := startRigs(t, 1, Config{
		Policy: rigParse(t, "limits: [{name: spend, rate: 1000/hour, notify_at: [80%]}]"),
		SendNotice: func(ctx context.Context, n Notice) (time.Duration, error) {
			if n.Used == 900 {
				<-ctx.Done() // which Close must bring about
				return 0, ctx.Err()
			}
			taken <- n.Client
			return 0, nil
		},
	})[0]
	for i, cost := range slices.Concat(slices.Repeat([]int64{900}, 40), slices.Repeat([]int64{800}, 50)) {
		res, err := n.Check(t.Context(), Request{Client: fmt.Sprint(i), Cost: cost})
		if err != nil {
			t.Fatal(err)
		}
		res.Finish()
	}
	for i := range 50 {
		select {
		case <-taken:
		case <-time.After(30 * time.Second):
			t.Fatalf("%d of 50 came", i)
		}
	}
}

func TestAKeyTakesOnlySoManyWindows(t *testing.T) {
	t.Parallel()
	n := startRig(t, Config{Policy: rigParse(t, "limits: [{name: api, rate: 100/hour}]")})
	ask := func(key string, amount int64, minutes int) error {
		terms := map[string]policy.Terms{"api": {Rate: policy.Per(amount, time.Duration(minutes)*time.Minute)}}
		_, err := n.Check(t.Context(), Request{Key: key, Terms: terms})
		return err
	}
	for minutes := 10; minutes < 26; minutes++ {
		if err := ask("restless", 100, minutes); err != nil {
			t.Fatal(err)
		}
	}
	if err := ask("restless", 100, 26); !errors.Is(err, ErrBadTerms) || !strings.Contains(fmt.Sprint(err), "16 windows") {
		t.Errorf("a 17th window: %v", err)
	}
	if err := errors.Join(ask("restless", 200, 10), ask("other", 100, 26)); err != nil {
		t.Error(err)
	}
}
