package decide

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"
	"time"
)

func TestAPlainRequestIsDecidedAsAnyOther(t *testing.T) {
	for _, extra := range []string{
		"", "cost: 2", "algorithm: token-bucket, burst: 2", "algorithm: leaky-bucket", "strict: true", "hidden: true", "shadow: true",
		"by: ip", "by: global", "by: token", "by: [client, ip]", "ban: 1m", "on_partition: deny", "priority: low",
		"plans: {free: 1/min}", "plans: {free: unlimited}", "overrides: {ann: 1/min}", "exempt: {clients: [ann]}",
	} {
		const text = "{clients: {default_plan: free}, limits: [{name: api, rate: 3/min, %s}]}"
		short, long := newLone(t, text, extra), newLone(t, text, extra)
		// An Also that names nothing changes only the way that the request takes.
		plain, other := Request{Limits: []string{"api"}, Key: "ann"}, Request{Limits: []string{"api"}, Key: "ann", Also: []string{}}
		if long.plainLimit(&other) != nil || extra == "" && short.plainLimit(&plain) == nil {
			t.Fatal("the two requests take the same way")
		}
		for i := range 6 {
			got, gotReceipts := short.ask(plain)
			want, wantReceipts := long.ask(other)
			if got != want || len(gotReceipts) != len(wantReceipts) || len(gotReceipts) > 0 && gotReceipts[0].Key != wantReceipts[0].Key {
				t.Errorf("%s, request %d: got %+v, want %+v", extra, i, got, want)
			}
			short.now, long.now = short.now+int64(time.Second), long.now+int64(time.Second)
		}
	}
}

func TestAPlainCheckKeepsNothingOfTheLast(t *testing.T) {
	const text = "limits: [{name: a, rate: 3/min}, {name: b, rate: 5/min, cost: 2}]"
	reused, fresh := newLone(t, text), newLone(t, text)
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 500 {
		req := Request{Limits: []string{"a", "a", "a", "b"}[r.IntN(4):][:1], Key: strconv.Itoa(r.IntN(40))}
		if r.IntN(8) == 0 {
			req.Client = "acme"
		}
		fresh.check = Check{}
		got, gotReceipts := reused.ask(req)
		want, wantReceipts := fresh.ask(req)
		a, b := &reused.check, &fresh.check
		if got != want || len(gotReceipts) != len(wantReceipts) || a.Refusing() != b.Refusing() || a.charges[0].Overflow ||
			a.parts[0].refusedAs != b.parts[0].refusedAs || !reflect.DeepEqual(a.who, b.who) {
			t.Fatalf("request %d: got %+v, want %+v", i, got, want)
		}
		// As a full table and a silent home would leave it.
		a.charges[0].Overflow, a.charges[0].Unconfirmed = true, true
	}
}
