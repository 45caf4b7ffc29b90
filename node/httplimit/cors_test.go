package httplimit_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

const page = "https://app.example.com"

func preflight(origin string, headers ...string) *http.Request {
	r := request("/", stranger, append(headers, "Origin", origin, "Access-Control-Request-Method", "PUT")...)
	r.Method = http.MethodOptions
	return r
}

func TestOnlyTruePreflightsAreFree(t *testing.T) {
	n := start(t, oneEach)
	h := limited(n, httplimit.WithCORS(page))
	expect(t, h, preflight(page), 204)
	expect(t, h, request("/", stranger, "Origin", page), 204)
	expect(t, h, preflight(page), 204)

	withBody, get, bare := preflight(page), preflight(page), preflight(page)
	withBody.ContentLength, get.Method = -1, http.MethodGet
	bare.Header.Del("Access-Control-Request-Method")
	for _, r := range []*http.Request{
		withBody, get, bare, preflight("https://other.example.com"), preflight(page, "Authorization", "a"), preflight(page, "Cookie", "a=b"),
	} {
		expect(t, h, r, 429)
	}
	expect(t, limited(n), preflight(page), 429)
}

func TestPreflightsMeetALimitThatNamesTheirMethod(t *testing.T) {
	h := limited(start(t, "limits: [{name: api, rate: 1/hour}, {name: asks, rate: 2/hour, match: {method: OPTIONS}}]"), httplimit.WithCORS("*"))
	for _, status := range []int{204, 204, 429} {
		expect(t, h, preflight(page), status)
	}
	expect(t, h, request("/", stranger), 204)
}

func TestWhoMayReadARefusal(t *testing.T) {
	n := start(t, "limits: [{name: api, rate: 0/hour}]")
	for _, c := range []struct{ listed, sent, origin, credentials string }{
		{page, page, page, "true"},
		{"HTTPS://App.example.com:443/", page, page, "true"},
		{"*", page, "*", ""},
		{"*", "", "", ""},
		{page, page + ".example.net", "", ""},
		{page, "null", "", ""},
	} {
		h := expect(t, limited(n, httplimit.WithCORS(c.listed)), request("/", stranger, "Origin", c.sent), 429).Header()
		exposed := strings.Contains(h.Get("Access-Control-Expose-Headers"), "Retry-After")
		if h.Get("Access-Control-Allow-Origin") != c.origin || h.Get("Access-Control-Allow-Credentials") != c.credentials || exposed != (c.origin != "") {
			t.Errorf("%+v: the headers are %v", c, h)
		}
	}
}

func TestTheHandlerDecidesWhoReadsItsResponses(t *testing.T) {
	h := expect(t, limited(start(t, oneEach), httplimit.WithCORS(page)), request("/", stranger, "Origin", page), 204).Header()
	if h["Access-Control-Allow-Origin"] != nil || !strings.Contains(h.Get("Access-Control-Expose-Headers"), "RateLimit") {
		t.Errorf("the headers are %v", h)
	}
}

func TestWhatIsNotAnOrigin(t *testing.T) {
	for _, text := range []string{"", "null", "app.example.com", "localhost:3000", page + "/app", "https://*.example.com", "https://u@example.com"} {
		if got, err := adapter.ParseOrigin(text); err == nil {
			t.Errorf("%q gives %q", text, got)
		}
	}
}
