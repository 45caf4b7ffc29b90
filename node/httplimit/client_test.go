package httplimit_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/node"
)

const (
	oneEach = "limits: [{name: api, rate: 1/hour}]\n"
	proxy   = "10.0.0.1:4000"
	xff     = "X-Forwarded-For"
	viewer  = "CloudFront-Viewer-Address"
)

func TestToken(t *testing.T) {
	p := start(t, oneEach).Policy()
	for value, want := range map[string]string{
		"Bearer abc": "abc", "bearer abc": "abc", "BEARER   abc": "abc", "Bearer": "", "abc": "abc",
		"Bearerabc": "Bearerabc", "Basic dTpw": "Basic dTpw", "Token abc": "Token abc",
		"Bearer\tabc": "abc", " Bearer abc \t": "abc", " abc ": "abc", "": "",
	} {
		if got := adapter.Describe(p, request("/", stranger, "Authorization", value)).Token; got != want {
			t.Errorf("%q gives token %q, want %q", value, got, want)
		}
	}
	p = start(t, oneEach+"clients: {token_header: x-api-key}").Policy()
	if got := adapter.Describe(p, request("/", stranger, "Authorization", "a", "X-API-Key", "b")).Token; got != "b" {
		t.Errorf("token_header gives %q, want b", got)
	}
}

func TestAddress(t *testing.T) {
	for _, c := range []struct {
		name, header, peer string
		sent               []string
		want               string
	}{
		{"stranger", xff, stranger, []string{xff, "203.0.113.7"}, "198.51.100.1"},
		{"stranger naming a proxy", xff, stranger, []string{xff, "203.0.113.7, 10.0.0.1"}, "198.51.100.1"},
		{"proxy", xff, proxy, []string{xff, "203.0.113.7"}, "203.0.113.7"},
		{"mapped proxy", xff, "[::ffff:10.0.0.1]:1", []string{xff, "203.0.113.7"}, "203.0.113.7"},
		{"IPv6 proxies", xff, "[fd00::1]:1", []string{xff, "2001:db8::7, fd00::2"}, "2001:db8::7"},
		{"forged prefix", xff, proxy, []string{xff, "192.0.2.1, 203.0.113.7, 10.0.0.2"}, "203.0.113.7"},
		{"forged line", xff, proxy, []string{xff, "192.0.2.1", xff, "203.0.113.7"}, "203.0.113.7"},
		{"with a port", xff, proxy, []string{xff, "203.0.113.7:55"}, "203.0.113.7"},
		{"inside client", xff, proxy, []string{xff, "10.9.9.9, 10.0.0.2"}, "10.0.0.2"},
		{"junk", xff, proxy, []string{xff, "unknown"}, "10.0.0.1"},
		{"unspecified", xff, proxy, []string{xff, "0.0.0.0"}, "10.0.0.1"},
		{"another header", xff, proxy, []string{"X-Real-IP", "203.0.113.7"}, "10.0.0.1"},
		{"peer with no port", xff, "198.51.100.1", nil, "198.51.100.1"},
		{"Forwarded", "Forwarded", proxy, []string{"Forwarded", `for=192.0.2.1, for="[2001:db8::7]:1";proto=https`}, "2001:db8::7"},
		{"hidden port", "Forwarded", proxy, []string{"Forwarded", `proto=http; For="203.0.113.7:_a", for=10.0.0.2`}, "203.0.113.7"},
		{"CloudFront", viewer, proxy, []string{viewer, "2001:db8:1:1:a:b:c:d:50001"}, "2001:db8:1:1:a:b:c:d"},
		{"CloudFront, port like a group", viewer, proxy, []string{viewer, "2001:db8::4:5:6:7:443"}, "2001:db8::4:5:6:7"},
		{"X-Real-IP", "x-real-ip", proxy, []string{"X-Real-IP", "203.0.113.7", xff, "192.0.2.1"}, "203.0.113.7"},
	} {
		p := start(t, oneEach+"clients: {trusted_proxies: [10.0.0.0/8, 'fd00::/8'], address_header: "+c.header+"}").Policy()
		if got := adapter.Describe(p, request("/", c.peer, c.sent...)).Addr.String(); got != c.want {
			t.Errorf("%s: the client is %s, want %s", c.name, got, c.want)
		}
	}
}

func TestUntrustedForwardingIsIgnoredAndWarnedOfOnce(t *testing.T) {
	var log bytes.Buffer
	n := startWith(t, oneEach, node.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	h := limited(n)
	expect(t, h, request("/", stranger, "X-Forwarded-For", "203.0.113.1"), 204)
	expect(t, h, request("/", stranger, "X-Forwarded-For", "203.0.113.2"), 429)
	n.Close()
	if got := strings.Count(log.String(), "mistake=untrusted_proxy"); got != 1 {
		t.Errorf("%d warnings, want 1:\n%s", got, &log)
	}
}

func TestASharedAddressIsWarnedOfOnceAndCounted(t *testing.T) {
	for _, c := range []struct {
		kind, header, peer string
		sent               []string
	}{
		{"unreadable_address", viewer, proxy, []string{viewer, "2001:db8:1:1:a:b:c:d:70000"}},
		{"unreadable_address", xff, proxy, []string{xff, "unknown"}},
		{"unreadable_address", xff, proxy, []string{xff, "203.0.113.7, unknown, 10.0.0.2"}},
		{"unreadable_address", xff, proxy, []string{xff, ""}},
		{"unreadable_address", "Forwarded", proxy, []string{"Forwarded", "for=_hidden"}},
		{"unreadable_address", "X-Real-IP", proxy, []string{"X-Real-IP", "203.0.113.7, 192.0.2.1"}},
		{"missing_address", viewer, proxy, []string{xff, "203.0.113.7"}},
		{"no_peer_address", xff, "@", nil},
		{"", xff, "@", []string{"Authorization", "a"}},
		{"", xff, proxy, nil},
		{"", xff, proxy, []string{xff, "junk, 203.0.113.7"}},
		{"", xff, proxy, []string{xff, "10.0.0.3, 10.0.0.2"}},
		{"", xff, stranger, nil},
		{"", xff, proxy, []string{xff, "192.168.0.1"}},
		{"untrusted_proxy", xff, stranger, []string{xff, "203.0.113.7"}},
		{"untrusted_proxy", viewer, stranger, []string{xff, "203.0.113.7"}},
		{"untrusted_proxy", xff, proxy, []string{xff, "203.0.113.7, 192.168.0.1"}},
		{"untrusted_proxy", xff, proxy, []string{xff, "203.0.113.7", xff, "192.168.0.1"}},
	} {
		var log bytes.Buffer
		registry := prometheus.NewRegistry()
		n := startWith(t, oneEach+"clients: {trusted_proxies: [10.0.0.0/8], address_header: "+c.header+"}",
			node.Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), Registerer: registry})
		expect(t, limited(n), request("/", c.peer, c.sent...), 204)
		expect(t, limited(n), request("/", c.peer, c.sent...), 429)
		want := map[string]float64{}
		if c.kind != "" {
			want[c.kind] = 2
		}
		got := mistakes(t, registry)
		n.Close()
		if !maps.Equal(got, want) || strings.Count(log.String(), "mistake=") != len(want) {
			t.Errorf("%+v: the counts are %v, and the log is\n%s", c, got, &log)
		}
	}
}

// mistakes returns the counts that are above 0, by kind.
func mistakes(t *testing.T, registry prometheus.Gatherer) map[string]float64 {
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	counts := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			count := metric.GetCounter().GetValue()
			if family.GetName() == "gossiplimit_mistakes_total" && count > 0 {
				counts[metric.GetLabel()[0].GetValue()] = count
			}
		}
	}
	return counts
}

func TestTrustFollowsThePolicy(t *testing.T) {
	file := filepath.Join(t.TempDir(), "policy.yaml")
	trust := func(ranges string) {
		if err := os.WriteFile(file, []byte(oneEach+"clients: {trusted_proxies: ["+ranges+"]}"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	trust("10.0.0.1")
	n := startWith(t, "", node.Config{PolicyFile: file, Logger: slog.New(slog.DiscardHandler)})
	h := limited(n)
	expect(t, h, request("/", "10.0.0.1:1", "X-Forwarded-For", "203.0.113.1, 10.0.0.2"), 204)
	expect(t, h, request("/", "10.0.0.1:1", "X-Forwarded-For", "203.0.113.2, 10.0.0.2"), 429)
	trust("10.0.0.0/8")
	if err := n.ReloadPolicy(); err != nil {
		t.Fatal(err)
	}
	expect(t, h, request("/", "10.0.0.1:1", "X-Forwarded-For", "203.0.113.2, 10.0.0.2"), 204)
}

func TestIPv6PrefixIsOneClient(t *testing.T) {
	h := limited(start(t, oneEach))
	expect(t, h, request("/", "[2001:db8:0:1::1]:1"), 204)
	expect(t, h, request("/", "[2001:db8:0:1:ffff::2]:1"), 429)
	expect(t, h, request("/", "[2001:db8:0:2::1]:1"), 204)
}

func TestTokensBehindOneNAT(t *testing.T) {
	h := limited(start(t, oneEach+"clients: {tokens: {a: {client: ann}, b: {client: bob}}}"))
	for _, step := range []struct {
		token  string
		status int
	}{{"a", 204}, {"a", 429}, {"made-up-1", 204}, {"made-up-2", 429}, {"b", 204}} {
		expect(t, h, request("/", stranger, "Authorization", "Bearer "+step.token), step.status)
	}
}

func TestMadeUpTokensFillTheTable(t *testing.T) {
	const text = `
clients: {tokens: {known: {client: ann}, spent: {client: bob}}}
limits: [{name: api, by: token, rate: 2/hour, overrides: {banned: 0/hour}}]`
	h := limited(startWith(t, text, node.Config{MaxKeys: 1000, Logger: slog.New(slog.DiscardHandler)}))
	as := func(token string, status int) {
		t.Helper()
		expect(t, h, request("/", stranger, "Authorization", token), status)
	}
	as("spent", 204)
	as("spent", 204)
	r, w := request("/", stranger), newDiscard()
	for i := range 10_000 {
		r.Header.Set("Authorization", fmt.Sprint("made-up-", i))
		h.ServeHTTP(w, r)
	}
	as("known", 204)
	as("known", 204)
	as("known", 429)
	as("spent", 429)
	as("banned", 429)
}

func TestByHeader(t *testing.T) {
	h := limited(start(t, `limits: [{name: tenant, by: "header:x-tenant", rate: 1/hour}]`))
	expect(t, h, request("/", stranger, "X-Tenant", "a"), 204)
	expect(t, h, request("/", stranger, "X-Tenant", "b"), 204)
	expect(t, h, request("/", "203.0.113.1:1", "X-Tenant", "a"), 429)

	h = limited(start(t, `limits: [{name: site, by: "header:host", rate: 1/hour}]`))
	expect(t, h, request("http://a.example.com/", stranger), 204)
	expect(t, h, request("http://b.example.com/", stranger), 204)
	for _, host := range []string{"A.example.com", "a.example.com:1", "a.example.com.", "a.example.com.:080", "a.example.com:"} {
		expect(t, h, request("http://"+host+"/", "203.0.113.1:1"), 429)
	}
}
