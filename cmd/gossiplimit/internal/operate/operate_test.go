package operate

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/adminapi"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/admin"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	policyText = `
clients: {tokens: {tok-acme: {client: acme, plan: pro}}}
limits:
  - {name: api, rate: 10/hour, plans: {pro: 20/hour}, algorithm: token-bucket}
  - {name: keys, by: token, rate: 2/hour}
`
	rudeName = "evil\x1b[2J\u009b\u202e"
)

type subcommand func(context.Context, []string, cli.IO) error

type rig struct {
	t     *testing.T
	node  *node.Node
	input string
}

func newRig(t *testing.T) *rig { return newRigWith(t, policyText) }

func newRigWith(t *testing.T, text string) *rig {
	return newRigOn(t, nodetest.New(t, nodetest.Config{Policy: text}).Node(0))
}

func newRigOn(t *testing.T, n *node.Node) *rig {
	r := &rig{t: t, node: n}
	token := filepath.Join(t.TempDir(), "token")
	writeErr := os.WriteFile(token, []byte("secret"), 0o600)
	h, err := admin.Handler(r.node, admin.Config{TokenFile: token})
	if err := errors.Join(writeErr, err); err != nil {
		t.Fatal(err)
	}
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	t.Setenv("GOSSIPLIMIT_ADMIN", s.URL)
	t.Setenv("GOSSIPLIMIT_ADMIN_TOKEN_FILE", token)
	return r
}

func (r *rig) send(req node.Request, times int) (passed int) {
	for range times {
		res, err := r.node.Check(r.t.Context(), req)
		if err != nil {
			r.t.Fatal(err)
		}
		if res.Allowed {
			passed++
		}
	}
	return passed
}

func (r *rig) run(c subcommand, args string) (string, error) {
	var out strings.Builder
	err := c(r.t.Context(), strings.Split(args, " "), cli.IO{In: strings.NewReader(r.input), Out: &out, Err: &out})
	return out.String(), err
}

func (r *rig) want(c subcommand, args string, patterns ...string) string {
	r.t.Helper()
	out, err := r.run(c, args)
	if err != nil || strings.ContainsAny(out, "\x1b\u009b\u202e") || strings.Contains(out, "tok-acme") {
		r.t.Fatalf("%s: got %q, %v", args, out, err)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out) {
			r.t.Errorf("%s: no %s in:\n%s", args, pattern, out)
		}
	}
	return out
}

func TestFromRefusalToReset(t *testing.T) {
	r, acme := newRig(t), node.Request{Token: "tok-acme"}
	r.want(Why, "acme", "on 1 of 1 members: no refusals")
	r.send(acme, 17)
	r.t.Log("\n" + r.want(Why, "-since 1d acme", "15 refused by keys", `keys +token #\w+ +15 +limited +2/hour sliding-window +limit +1`))
	r.input = "\ufefftok-acme\r\n"
	r.want(Why, "-token-file - -json", `"count":15`)
	r.t.Log("\n" + r.want(Usage, "acme", `api +client acme +2 +18 .* 20/hour token-bucket, burst 20`, `REFUSED BY.*\nkeys +token #\w+ +2 +0`))
	r.want(Reset, "acme", `keys +token #\w+ +0 +2`)
	if r.send(acme, 3) != 2 {
		t.Error("the reset did not give the client its limit again")
	}
}

const listPolicy = `limits: [{name: tokens, by: [client, "attr:model"], rate: 2/hour}, {name: spend, rate: 3/hour}]`

func TestACombinationReachesNoOtherClient(t *testing.T) {
	r, acme := newRigWith(t, listPolicy), node.Request{Client: "acme", Attrs: map[string]string{"model": "large"}}
	r.send(acme, 2)
	r.send(node.Request{Client: "large", Limits: []string{"spend"}}, 3)
	r.want(Reset, "acme -key large", `tokens +client acme #\w+ +0 +2`)
	r.want(Usage, "large", `spend +client large +3 +0`)
}

func TestWhatANameCannotReachIsSaid(t *testing.T) {
	r := newRigWith(t, listPolicy)
	r.send(node.Request{Client: "acme", Limits: []string{"tokens"}, Attrs: map[string]string{"model": "large"}}, 1)
	r.want(Usage, "acme", "Left out.*: tokens")
	r.input = "acme\n"
	r.want(Usage, "-clients-file - -json", `"needs_key":\["tokens"\]`)
	r.want(Override, "acme -limit tokens -rate 9/hour -for 1h", "cannot search the usage of a limit that counts by a list")
	r.want(Why, "203.0.113.7", "finds only what was counted by it")
}

func TestANameMayBeAnAttributesValue(t *testing.T) {
	r := newRigWith(t, `limits: [{name: api, rate: 9/hour}, {name: org, by: "attr:org", rate: 2/hour}]`)
	r.send(node.Request{Attrs: map[string]string{"org": "acme"}}, 1)
	r.want(Usage, "acme", "Left out.*: org")
	r.want(Block, "acme -for 300d", "Warning: it is kept only while some node runs.*-state-dsn-file")
	if out := r.want(Block, "acme -for 1h"); strings.Contains(out, "Warning") {
		t.Errorf("a client with traffic gets a warning:\n%s", out)
	}
}

func TestUsageAndResetCoverCallSiteLimits(t *testing.T) {
	r := newRigWith(t, "call_site_limits: true")
	req := node.Request{Key: "alice", Limits: []string{"search"}, Terms: map[string]policy.Terms{"search": {Rate: policy.PerHour(5)}}}
	r.send(req, 2)
	r.want(Usage, "alice", `search +client alice +2 +3 .* 5/hour`)
	r.want(Usage, "bob", `search +client bob +0 .* given by requests`)
	if _, err := r.run(Override, "alice -limit other -rate 5/hour -for 1h"); err == nil || !strings.Contains(err.Error(), "ask one of those") {
		t.Errorf("a limit that no request has given here: %v", err)
	}
	if out := r.want(Override, "alice -limit search -rate 5/hour -for 1h"); strings.Contains(out, "Warning") {
		t.Errorf("a client with traffic gets a warning:\n%s", out)
	}
	r.want(Reset, "alice")
	if passed := r.send(req, 9); passed != 5 {
		t.Errorf("%d passed after the reset, want 5", passed)
	}
}

func TestOverrideAndBlock(t *testing.T) {
	r := newRig(t)
	r.send(node.Request{Client: "acme"}, 1)
	out := r.want(Override, "acme -limit api -rate 100/hour -burst 5 -for 1d -reason launch", `client acme +api +100/hour, burst 5 +2026-01-0[12] .* launch`)
	if passed := r.send(node.Request{Client: "acme", Limits: []string{"api"}}, 9); passed != 4 || strings.Contains(out, "Warning") {
		t.Errorf("%d passed after\n%s", passed, out)
	}
	r.want(Override, "acmee -limit api -rate 100/hour -for 1h", "Warning: .*client acmee .*spelling")
	id := gjson.Get(r.want(Block, rudeName+" -for 1h -json -reason "+rudeName), "id").String()
	r.send(node.Request{Client: rudeName}, 1)
	r.want(Why, rudeName, "blocked", "is blocked under every limit .* -remove "+id)
	r.want(Reset, rudeName, "is blocked")
	r.want(Block, "-json=false", id+" +client evil", "launch")
	if out := r.want(Block, "-remove "+id, "removed"); strings.Contains(out, id) {
		t.Errorf("it is still listed:\n%s", out)
	}
}

func TestAddressesAreGroupedAsTheLimiterDoes(t *testing.T) {
	r := newRig(t)
	for _, addr := range []string{"64:ff9b::203.0.113.7", "2001:db8::1"} {
		r.send(node.Request{Addr: netip.MustParseAddr(addr)}, 3)
	}
	for typed, want := range map[string]string{
		"203.0.113.7": "address 203.0.113.7 +1", "64:ff9b::cb00:7107": "address 203.0.113.7 +1", "64:ff9b::203.0.113.8": "no refusals",
		"2001:db8::2": "address 2001:db8::/", r.node.AddressGroup(netip.MustParseAddr("2001:db8::1")).String(): "1 refused",
	} {
		r.want(Why, typed, want)
	}
	pool := fmt.Sprint("64:ff9b::/", r.node.Policy().Clients.IPv6Prefix)
	if _, err := r.run(Block, pool+" -for 1h"); err == nil || !strings.Contains(err.Error(), "NAT64") {
		t.Errorf("blocking %s gave %v", pool, err)
	}
}

func TestUsageOfTenThousandClients(t *testing.T) {
	r := newRig(t)
	r.send(node.Request{Token: "tok-acme"}, 2)
	r.input = "\ufeffacme\r\n\r\n" + strings.Repeat("other\r\n", adminapi.MaxClients-1)
	out := r.want(Usage, "-clients-file - -limit api -json")
	if got := gjson.Get(out, "[usage.#,usage.0.client,usage.0.used,usage.0.last_applied.terms.rate]").Raw; got != `[10000,"acme",2,"20/hour"]` {
		t.Errorf("got %s", got)
	}
	r.input += "one more\n"
	if _, err := r.run(Usage, "-clients-file -"); err == nil || !strings.Contains(err.Error(), "split it") {
		t.Errorf("got %v", err)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		run        subcommand
		args, want string
	}{
		{Why, "-json", "name a client"},
		{Why, "a b", "one client"},
		{Why, "acme -since yesterday", "since: say how far back"},
		{Why, "acme -since -1h", "positive time"},
		{Why, "acme -limit nope", "unknown limit"},
		{Reset, "-json", "name a client"},
		{Reset, "-limit api ", "the client is empty"},
		{Usage, "acme -clients-file x", "either"},
		{Block, "acme", "-for"},
		{Block, "acme -remove x", "only an ID"},
		{Block, "-remove x", "no such override"},
		{Block, "acme -for 1h -reason " + strings.Repeat("x", 201), "at most 200 bytes"},
		{Override, "acme -for 1h -limit keys -rate 5/s -burst 2", "burst has no meaning"},
		{Override, "acme -for 1h -limit api -concurrency -1", "number of slots"},
	} {
		if _, err := r.run(c.run, c.args); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40s gave %v, want %q", c.args, err, c.want)
		}
	}
}

func TestWhyFindsABlockByWhatWasBlocked(t *testing.T) {
	r := newRig(t)
	from := func(addr string) node.Request {
		return node.Request{Token: "tok-acme", Addr: netip.MustParseAddr(addr), Limits: []string{"api"}}
	}
	r.send(from("192.0.2.3"), 4)
	r.want(Block, "192.0.2.1 -for 1h")
	r.want(Block, "192.0.2.2 -for 1h")
	r.send(from("192.0.2.1"), 3)
	r.send(from("192.0.2.2"), 2)
	r.want(Why, "192.0.2.1", "3 refused by api", ` 3 +blocked`)
	r.want(Why, "192.0.2.2", "2 refused by api")
	r.want(Why, "192.0.2.3", "no refusals")
	r.want(Why, "acme", "5 refused by api", `address 192\.0\.2\.1`, `address 192\.0\.2\.2`)
	r.want(Reset, "192.0.2.1")
	r.want(Usage, "acme", `api +client acme +4 `) // its counter had no part in the refusals

	r.input = "leaked"
	r.want(Block, "-token-file - -for 1h")
	r.send(node.Request{Client: "other", Token: "leaked", Limits: []string{"api"}}, 6)
	r.want(Why, "-token-file -", "6 refused by api")
}

func TestAListedTokenIsNoClientsName(t *testing.T) {
	r := newRigWith(t, `
clients: {tokens: {tok-acme: {client: acme}, Basic dG9rLQ==: {client: basic}, same: {client: same}}}
exempt: {clients: [friend, "sha256:`+policy.DigestToken("tok-free").Hex()+`"]}
limits:
  - {name: api, rate: 10/hour, overrides: {acme: 20/hour}}
  - {name: keys, by: token, rate: 2/hour, overrides: {tok-big: 3/hour, acme: 3/hour}, exempt: {clients: ["sha256:`+policy.DigestToken("tok-own").Hex()+`"]}}
  - {name: orgs, by: "attr:org", rate: 2/hour, overrides: {acme: 3/hour}}
`)
	for _, token := range []string{"tok-acme", "Bearer\ttok-acme", "basic\tdG9rLQ", "tok-free", "tok-big", "tok-own"} {
		r.input = "acme\n" + token
		for args, c := range map[string]subcommand{
			token + " -for 1h": Block, token + " -for 1h -limit api": Block, token + " -for 1h -limit api -rate 1/s": Override,
			token: Reset, token + " -json": Usage, token + " -since 1h": Why, "-clients-file -": Usage, "-clients-file - -limit api": Usage,
		} {
			out, err := r.run(c, args)
			if err == nil || !strings.Contains(err.Error(), "-token-file") || strings.Contains(out+err.Error(), token) {
				t.Errorf("%q: got %q, %v", args, out, err)
			}
		}
	}
	if all := r.node.Overrides(); len(all) > 0 {
		t.Errorf("stored: %+v", all)
	}
	r.want(Block, "acme -for 1h", "client acme")
	r.want(Block, "friend -for 1h", "client friend")
	r.want(Block, "same -for 1h", "client same")
}
