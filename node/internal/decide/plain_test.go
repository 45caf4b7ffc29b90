package decide

import (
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
			if got != want || len(gotReceipts) != len(wantReceipts) || len(gotReceipts) > 0 && gotReceipts[0].Key() != wantReceipts[0].Key() {
				t.Errorf("%s, request %d: got %+v, want %+v", extra, i, got, want)
			}
			short.now, long.now = short.now+int64(time.Second), long.now+int64(time.Second)
		}
	}
}
