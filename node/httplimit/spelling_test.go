package httplimit_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func pick(random *rand.Rand, from ...string) string { return from[random.IntN(len(from))] }

func mixCase(random *rand.Rand, text string) string {
	var b strings.Builder
	for _, c := range text {
		b.WriteString(pick(random, strings.ToLower(string(c)), strings.ToUpper(string(c))))
	}
	return b.String()
}

// The usual spelling must stay the token as it is, since stored usage and digests are of that.
func TestEverySpellingOfASchemeGivesTheUsualOne(t *testing.T) {
	random, p := rand.New(rand.NewPCG(1, 4)), start(t, oneEach).Policy()
	httplimit.RegisterScheme("Custom")
	httplimit.RegisterScheme("OurOwn")
	for _, usual := range []string{"OurOwn aB", "Basic dTpw", "Token aB", "ApiKey aB", "DPoP a.B", "Bot aB", "Custom aB", `Digest username="U",  nc=1`} {
		scheme, credentials, _ := strings.Cut(usual, " ")
		for range 100 {
			sent := pick(random, "", " ") + mixCase(random, scheme) + pick(random, " ", "  ", "\t", " \t ") + credentials + pick(random, "", "\t")
			if got := httplimit.UsualToken(p, adapter.Describe(p, request("/", stranger, "Authorization", sent)).Token); got != usual {
				t.Fatalf("%q gives %q, want %q", sent, got, usual)
			}
		}
	}
	for sent, want := range map[string]string{
		"Basic dTpwYQ": "Basic dTpwYQ==", "Basic dTpwYR==": "Basic dTpwYQ==", "Basic dTpwYWJ===": "Basic dTpwYWI=",
		"Basic dTpw=": "Basic dTpw", "Basic u:p": "Basic u:p", "Basic =": "Basic ", "aBc": "aBc",
	} {
		if got := httplimit.UsualToken(p, scheme.Token(sent)); got != want {
			t.Errorf("%q gives %q, want %q", sent, got, want)
		}
	}
}

// A plan source and a snapshot hold the digest of whatever spelling the clients use.
func TestAnUnknownSchemeKeepsItsCase(t *testing.T) {
	p := start(t, oneEach+`clients: {tokens: {"Plain y": {client: ann}, "SSO y": {client: ann}}}`).Policy()
	for sent, want := range map[string]string{
		"MyScheme x": "MyScheme x", "SSO x": "SSO x", "sso x": "sso x", " MyScheme \t x": "MyScheme x",
		"pLAIN y": "Plain y", "sso  y": "SSO y", "\u017f x": "\u017f x", "\u212a x": "\u212a x",
	} {
		if got := httplimit.UsualToken(p, scheme.Token(sent)); got != want {
			t.Errorf("%q gives %q, want %q", sent, got, want)
		}
	}
}

func TestSpellingsOfASchemeShareAnAllowance(t *testing.T) {
	h := limited(start(t, "limits: [{name: api, by: token, rate: 1/hour}]"))
	expect(t, h, request("/", stranger, "Authorization", "Basic dTpw"), 204)
	expect(t, h, request("/", stranger, "Authorization", "basic  dTpw"), 429)
	expect(t, h, request("/", stranger, "Authorization", "Basic DTPW"), 204)
}

func TestListedTokensMatchInTheirOwnSpelling(t *testing.T) {
	h := limited(start(t, fmt.Sprintf(`
clients: {tokens: {"sha256:%s": {client: ann}, "sha256:%s": {client: ann}}}
exempt: {clients: [ann]}
limits: [{name: api, by: token, rate: 0/hour, overrides: {"token c": 1/hour}, exempt: {clients: ["myScheme d"]}}]`,
		policy.DigestToken("Basic dTpw").Hex(), policy.DigestToken("MyScheme b").Hex())))
	for _, sent := range []string{"Basic dTpw", "BASIC  dTpw", "MyScheme b", "token c", "myScheme d"} {
		expect(t, h, request("/", stranger, "Authorization", sent), 204)
	}
	expect(t, h, request("/", stranger, "Authorization", "MyScheme other"), 429)
}

func TestAPlanSourceFindsATokenInTheSpellingThatItHolds(t *testing.T) {
	held := map[string]string{"token abc": "token abc", "APIKEY  d": "APIKEY  d", "Basic dTpwYQ": "Basic dTpwYQ", "Token e": "tOKEN e"}
	accounts := map[policy.TokenDigest]bool{}
	for token := range held {
		accounts[policy.DigestToken(token)] = true
	}
	source := policy.SourceFunc(func(_ context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
		return policy.Account{Plan: "pro"}, accounts[token], nil
	})
	n := startWith(t, "limits: [{name: api, rate: 0/hour, plans: {pro: 5/hour}}]", node.Config{Plans: source, Logger: slog.New(slog.DiscardHandler)})
	for token, sent := range held {
		usage, err := n.Usage(t.Context(), "api", node.Subject{Token: sent}) // it waits for the source
		if err != nil || usage[0].Limit != 5 {
			t.Fatalf("the usage of %q is %+v, %v", sent, usage, err)
		}
		expect(t, limited(n), request("/", stranger, "Authorization", sent), 204)
		if _, err := n.SetOverride(t.Context(), node.Subject{Token: token}, node.Override{Block: true}, time.Hour); err != nil {
			t.Fatal(err)
		}
		expect(t, limited(n), request("/", stranger, "Authorization", sent), 429)
	}
}

func TestAnOperatorMayGiveATokenInAnySpelling(t *testing.T) {
	n := start(t, "limits: [{name: api, by: token, rate: 1/hour}]")
	h, r, token := limited(n), request("/", stranger, "Authorization", "token abc"), node.Subject{Token: "token abc"}
	if got := adapter.Describe(n.Policy(), r).Token; got != token.Token {
		t.Errorf("the application is given %q", got)
	}
	expectAll(t, h, r, 204, 429)
	report, err := n.Reset(t.Context(), "", token)
	if err != nil || len(report.Refusals) != 1 {
		t.Fatalf("the report is %+v, %v", report, err)
	}
	expectAll(t, h, r, 204, 429)
}

// A Key is not respelt, so its override has the digest that the first release stored.
func TestAStoredOverrideKeepsItsTokensSpelling(t *testing.T) {
	n := start(t, "limits: [{name: api, by: token, rate: 1/hour}]")
	if _, err := n.SetOverride(t.Context(), node.Subject{Key: "token abc"}, node.Override{Limit: "api", Rate: policy.PerHour(3)}, time.Hour); err != nil {
		t.Fatal(err)
	}
	expectAll(t, limited(n), request("/", stranger, "Authorization", "token abc"), 204, 204, 204, 429)
}

func TestAKeyHeaderHasNoScheme(t *testing.T) {
	p := start(t, oneEach+"clients: {token_header: x-api-key}").Policy()
	if got := httplimit.UsualToken(p, "aB  c"); got != "aB  c" {
		t.Errorf("the token is %q", got)
	}
}

func TestEverySpellingOfAnAddressIsRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 4))
	for _, header := range []string{viewer, xff, "X-Real-IP", "Forwarded"} {
		p := start(t, oneEach+"clients: {trusted_proxies: [10.0.0.0/8], address_header: "+header+"}").Policy()
		for range 500 {
			raw := [16]byte{0x20, 0x01, 0x0d, 0xb8}
			for i := 4; i < len(raw); i += 2 {
				raw[i+1] = byte(random.IntN(2) * random.IntN(256))
			}
			addr, port := netip.AddrFrom16(raw), fmt.Sprint(":", 1+random.IntN(1<<random.IntN(16)))
			text := mixCase(random, pick(random, addr.String(), addr.StringExpanded()))
			sent := pick(random, text, "["+text+"]", "["+text+"]"+port, addr.StringExpanded()+port)
			if header == viewer {
				sent = pick(random, text, "["+text+"]") + port
			}
			if random.IntN(4) == 0 {
				addr = netip.AddrFrom4([4]byte{203, 0, 113, raw[5]})
				sent = addr.String() + pick(random, "", port)
			}
			switch header {
			case xff:
				sent = pick(random, "", "junk, ", "192.0.2.1,") + sent + pick(random, "", " , 10.0.0.2")
			case "Forwarded":
				sent = pick(random, "", "for=_a, ", "proto=http;") + `for="` + sent + `"` + pick(random, "", ";by=_b, for=10.0.0.2")
			}
			if got := adapter.Describe(p, request("/", proxy, header, sent)).Addr; got != addr {
				t.Fatalf("%s: %s gives %s, want %s", header, sent, got, addr)
			}
		}
	}
}

func TestAnEscapedSlashStaysInItsSegment(t *testing.T) {
	h := limited(start(t, "limits: [{name: files, rate: 0/min, match: {path: '/files/{name}'}}]"))
	for _, odd := range []string{"", "|", "^", "{", `"`, "é"} {
		expect(t, h, request("/files/a%2Fb"+odd, stranger), 429)
	}
	rewritten := request("/old/a%2Fb", stranger)
	rewritten.URL.Path = "/files/c"
	expect(t, h, rewritten, 429)
}
