package check

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/gossiplimit/gossiplimit/node/api"
)

// knownRefusal reports whether the last check has refused a known client.
func (l *lone) knownRefusal() bool {
	pt := &l.check.Parts[0]
	return pt.RefusedAs != api.Allowed && pt.Known
}

func TestMadeUpAccountsLeaveTheRoomOfKnownClients(t *testing.T) {
	for _, login := range []string{
		`by: "attr:account", count_status: [401]`,
		`by: "attr:account", reset_status: [204]`,
		`by: "attr:account", ban: 1h`,
		`by: "attr:account", ban: 1h, shadow: true`,
		`by: ["attr:org", "attr:account"], count_status: [401]`,
		`by: [client, "attr:account"], count_status: [401]`,
	} {
		t.Run(login, func(t *testing.T) {
			l := newLone(t, `limits: [{name: login, rate: 1/hour, %s}, {name: api, rate: 2/hour}, {name: org, by: "attr:org", rate: 2/hour}]`, login)
			guess := func(i int) api.Request {
				return api.Request{Limits: []string{"login"}, Client: "site", Attrs: map[string]string{"org": "acme", "account": fmt.Sprint(i)}}
			}
			stranger := guess(-1)
			stranger.Client = ""
			l.ask(stranger)
			if l.ask(stranger); !l.check.Refusing() || l.knownRefusal() {
				t.Error("a made-up account's refusal is not taken for a stranger's")
			}
			for i := range 11_000 {
				l.ask(guess(i))
				l.ask(api.Request{Limits: []string{"org"}, Addr: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})})
			}
			for i := range 100 {
				name := fmt.Sprint("tenant", i)
				for _, req := range []api.Request{
					{Limits: []string{"api"}, Client: name},
					{Limits: []string{"org"}, Attrs: map[string]string{"org": name}},
				} {
					if admitted, _, receipts := l.fill(req); admitted != 2 || receipts[0].Overflow || !l.knownRefusal() {
						t.Fatalf("%+v has no counter of its own, or is refused as a stranger", req)
					}
				}
			}
		})
	}
}
