package serve

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const noLogin = "limits: [{name: login, rate: 0/min, match: {method: POST, host: api.example.com, path: /login}}]\n"

func forwarded(uri string) []string {
	return []string{"X-Forwarded-Method", "POST", "X-Forwarded-Host", "api.example.com:443", "X-Forwarded-Uri", uri}
}

func TestForwardAuthMatchesATrustedGatewaysRequest(t *testing.T) {
	in := start(t, noLogin+trustLoopback)
	for _, uri := range []string{"/login", "/login?next=/", "/login#a", "//login", "/%6cogin", "/%zz/../login", "https://api.example.com/login?a"} {
		if got := get(in.Listen, "/auth", forwarded(uri)...); got.status != 429 {
			t.Errorf("%s gets %+v", uri, got)
		}
	}
	get(in.Listen, "/auth", forwarded("/other?/login")...).expect(t, 200)
	send("POST", in.Listen, "/login", "", "Host", "api.example.com").expect(t, 429)
}

func TestForwardAuthIgnoresAStrangersHeaders(t *testing.T) {
	in := start(t, noLogin+"clients: {trusted_proxies: [192.0.2.1]}")
	get(in.Listen, "/auth", forwarded("/login")...).expect(t, 200)
	send("POST", in.Listen, "/login", "", "Host", "api.example.com", "X-Forwarded-Uri", "/other").expect(t, 429)
	if got := strings.Count(in.log.String(), "ignoring X-Forwarded-Method"); got != 1 {
		t.Errorf("%d warnings, want 1:\n%s", got, &in.log)
	}
}

func TestForwardAuthNeedsATrustedGateway(t *testing.T) {
	const trustNone = roomy + "clients: {trusted_proxies: []}"
	api := []string{"-api-listen", "127.0.0.1:0", "-api-token-file", writeFile(t, "token", "t")}
	for _, flags := range [][]string{nil, api} {
		if err := launch(t, trustNone, flags...).wait(t); err == nil || !strings.Contains(err.Error(), "trusted_proxies") {
			t.Errorf("with %v: got %v", flags, err)
		}
	}
	in := start(t, noLogin+trustLoopback)
	if err := os.WriteFile(in.policyFile, []byte(trustNone), 0o600); err != nil {
		t.Fatal(err)
	}
	in.awaitLog(t, "forward-auth trusts no gateway")
	get(in.Listen, "/auth", forwarded("/login")...).expect(t, 429)
}

func TestAGatewayThatIsNotListedIsReported(t *testing.T) {
	in := start(t, roomy+"clients: {trusted_proxies: [192.0.2.1]}")
	get(in.Listen, "/auth").expect(t, 200)
	in.awaitLog(t, "untrusted_gateway")
}

func TestARouteInAnotherHeaderIsReported(t *testing.T) {
	in := start(t, noLogin+trustLoopback)
	get(in.Listen, "/auth", "X-Original-URI", "/login").expect(t, 200)
	in.awaitLog(t, "missing_route")
}

func TestRefuseStatus(t *testing.T) {
	in := start(t, "limits: [{name: api, rate: 1/hour}]", "-refuse-status", "403")
	get(in.Listen, "/").expect(t, 200)
	h := get(in.Listen, "/").expect(t, 403).header
	if h.Get("X-RateLimit-Status") != "429" || h.Get("Retry-After") == "" || !strings.Contains(h.Get("X-RateLimit-Problem"), `["api"]`) {
		t.Errorf("headers %v", h)
	}
}

func TestForwardAuthRefusesConcurrencyAtStart(t *testing.T) {
	err := launch(t, "limits: [{name: slots, concurrency: 8}]").wait(t)
	if err == nil || !strings.Contains(err.Error(), `"slots"`) || !strings.Contains(err.Error(), "-upstream") {
		t.Errorf("got %v", err)
	}
}

func TestForwardAuthRefusesConcurrencyInALiveChange(t *testing.T) {
	in := start(t, roomy)
	if err := os.WriteFile(in.policyFile, []byte(trustLoopback+"limits: [{name: slots, concurrency: 0}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	in.awaitLog(t, "forward-auth cannot see a request end")
	get(in.Listen, "/").expect(t, 200)
}

const paced = "limits: [{name: paced, rate: 1/min, algorithm: leaky-bucket, queue: 5}]"

func TestMaxWaitRefusesALongerWait(t *testing.T) {
	for _, flags := range [][]string{nil, {"-max-wait", "10s"}} {
		in := start(t, paced, flags...)
		get(in.Listen, "/").expect(t, 200)
		get(in.Listen, "/").expect(t, 429)
	}
}

func TestAGatewayThatGivesUpIsReported(t *testing.T) {
	in := start(t, paced, "-max-wait", "0")
	_, conn, _ := exchange(t, in.Listen, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	conn.Close()
	in.awaitLog(t, "gateway_hung_up")
}
