package check

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"testing"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Keys travel between releases and lie in snapshots. If one changed, a deploy would
// hand out fresh quotas. The values were worked out apart from this package.
func TestKeysNeverChange(t *testing.T) {
	l := newLone(t, `limits: [{name: global, by: global, rate: 9/min}, {name: client, rate: 9/min},
  {name: token, by: token, rate: 9/min}, {name: ip, by: ip, rate: 9/min}, {name: header, by: "header:X", rate: 9/min}]`)
	for _, c := range []struct{ limit, key, want string }{
		{"global", "alice", "d75663b5638c08fc10094f3585667211"},
		{"client", "alice", "3c8fe088cece8e443d62b44c1db49601"},
		{"token", "alice", "f687dc1698425edd4e2c02a97b769b68"},
		{"ip", "192.0.2.1", "622604c54cb1b3f3d8f623ecca2083f8"},
		{"ip", "2001:db8::7", "ac8ec7c7a4875879f7eb3c14f201b89e"},
		{"header", "alice", "7a514299922303ecde803d589f64da68"},
	} {
		_, receipts := l.ask(api.Request{Limits: []string{c.limit}, Key: c.key})
		if key := receipts[0].Key; hex.EncodeToString(key[:]) != c.want {
			t.Errorf("%s, %s: the key is %x, want %s", c.limit, c.key, key, c.want)
		}
	}
	for label, want := range map[byte]byte{labelSide: 's', labelReserved: 'r', labelPace: 'p', labelWhole: 'w', labelRecent: 'n'} {
		key := store.Key{1}
		if sum := sha256.Sum256(append(key[:], want, 2)); Derived(key, label, 2) != store.Key(sum[:]) {
			t.Errorf("the derived key %q has changed", want)
		}
	}
}

func TestSpaceAroundAHeaderValueIsNoOtherClient(t *testing.T) {
	l := newLone(t, `limits: [{name: api, by: "header:X-Key", rate: 1/min}]`)
	for i, value := range []string{"abc", " abc\t"} {
		if dec, _ := l.ask(api.Request{Header: map[string][]string{"X-Key": {value}}}); dec.Allowed != (i == 0) {
			t.Errorf("%q: %+v", value, dec)
		}
	}
}

func TestABlockShowsNoShadowLimit(t *testing.T) {
	l := newLone(t, `limits: [{name: trial, by: ip, rate: 9/min, shadow: true}, {name: api, by: ip, rate: 9/min},
  {name: last, by: ip, rate: 9/min, shadow: true}]`)
	req := api.Request{Addr: netip.MustParseAddr("192.0.2.1")}
	block := Override{Override: api.Override{Block: true}, Subject: l.AddressSubject(req.Addr), Until: l.engine.Time(1e9)}
	l.SetOverride(block)
	l.submit(req)
	var dec api.Decision
	var each []api.Decision
	if l.check.End(&dec, &each); dec.Reason != api.Blocked || dec.Name != "api" || len(each) != 1 {
		t.Errorf("got %+v of %+v", dec, each)
	}
}

func TestALookupDoesNotUseUpTheHold(t *testing.T) {
	l := newLone(t, `limits: [{name: api, by: token, rate: 9/min, strict: true}]`)
	const later = 5e9
	l.cfg.Now = func() int64 { return later }
	l.cfg.Accounts = func(context.Context, policy.TokenDigest) (policy.Account, compiled.TermsTable, plancache.Answer) {
		return policy.Account{}, compiled.TermsTable{}, plancache.Absent
	}
	l.engine.Joined(l.now, 99)
	if hold := l.submit(api.Request{Token: "new"}); hold == nil || hold.Deadline < later {
		t.Errorf("got %+v", hold)
	}
}
