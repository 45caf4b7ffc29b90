package serve

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// anyPath returns a path of awkward pieces.
func anyPath(random *rand.Rand, more ...string) string {
	pieces := append(strings.Fields(`a B / / . .. %2F %2f %25 %252F %2e %41 %20 %3F %23 %5C %C3%A9 | ^ { } [ ] " < > ; : @ + & = * ' ~`), "`")
	pieces = append(pieces, more...)
	path := "/"
	for range random.IntN(8) {
		path += pick(random, pieces...)
	}
	return path
}

func segments(t *testing.T, path string) []string {
	t.Helper()
	all := strings.Split(path, "/")
	for i := range all {
		var err error
		all[i], err = url.PathUnescape(all[i])
		if err != nil {
			t.Fatal(err)
		}
	}
	return all
}

// sendTarget sends a request's target byte for byte, and returns the response's head.
func sendTarget(t *testing.T, addr, method, target string) answer {
	t.Helper()
	got, conn, _ := exchange(t, addr, method+" "+target+" HTTP/1.1\r\nHost: a\r\n\r\n")
	conn.Close()
	return got
}

func echoTarget(w http.ResponseWriter, r *http.Request) { w.Header().Set("Target", r.RequestURI) }

func TestTargetGoesOnAsItWasSent(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(echoTarget))
	defer upstream.Close()
	for _, base := range []string{"", "/v%2F1/"} {
		in, random := start(t, roomy, "-upstream", upstream.URL+base), rand.New(rand.NewPCG(1, 4))
		prefix := strings.TrimSuffix(base, "/")
		arrives := func(target string) string {
			return sendTarget(t, in.Listen, "GET", target).expect(t, 200).header.Get("Target")
		}
		for sent, want := range map[string]string{
			"/files/a%2Fb/c|d": "/files/a%2Fb/c|d", "http://a/b%2F|?c": "/b%2F|?c", "http://a": "/", "/a%2F#\\\xa0": "/a%2F%23%5C%A0",
		} {
			if got := arrives(sent); got != prefix+want {
				t.Errorf("%q arrives as %q, want %q", sent, got, prefix+want)
			}
		}
		for range 150 {
			path, query := anyPath(random, "#", `\`, "é"), pick(random, "", "?", "?a=%zz;b|c&&d=/?#é", "?b=+&a=%20")
			got := arrives(path + query)
			gotPath, sameQuery := strings.CutSuffix(got, query)
			if !sameQuery || !slices.Equal(segments(t, gotPath), segments(t, prefix+path)) {
				t.Errorf("%q arrives as %q", path+query, got)
			}
			escapes := strings.ContainsAny(path, `#\é`) || strings.HasPrefix(prefix+path, "//")
			if !escapes && gotPath != prefix+path {
				t.Errorf("%q is respelt as %q", path, gotPath)
			}
		}
	}
}

func TestAHashEarnsNoNewAllowance(t *testing.T) {
	for rule, targets := range map[string][]string{
		`by: "query:key"`:                               {"/x?key=a", "/x?key=a#1", "/x?key=a#2&key=b", "/x?b=#&key=a"},
		`by: "param:id", match: {path: "/u/{id}"}`:      {"/u/a", "/u/a#1", "/u/a#%2F2"},
		`by: "param:id", match: {path: "/v/{id}"}`:      {"/v/a%2Fb", "/v/a%2Fb#1", "/v/a%2Fb#.."},
		`by: global, match: {path: "/files/{id}/edit"}`: {"/files/a/edit", "/files/a#/edit", "/files/a/edit#1"},
	} {
		auth := start(t, trustLoopback+"limits: [{name: api, rate: 1/hour, "+rule+"}]")
		for i, target := range targets {
			if got := get(auth.Listen, "/", "X-Forwarded-Uri", target).status; (got == 429) != (i > 0) {
				t.Errorf("forward-auth answers %s with %d", target, got)
			}
		}
	}
}

func TestTheProxyCountsWhatTheUpstreamReads(t *testing.T) {
	in := startProxy(t, `limits:
  - {name: keys, rate: 1/hour, by: "query:key", match: {path: /x}}
  - {name: users, rate: 1/hour, by: "param:id", match: {path: "/u/{id}"}}`, echoTarget)
	for _, targets := range [][]string{{"/x?key=a", "/x?key=a#1", "/x?key=a#2"}, {"/u/a", "/u/1#/../a"}} {
		for i, target := range targets {
			if got := sendTarget(t, in.Listen, "GET", target).status; (got == 429) != (i > 0) {
				t.Errorf("%s is answered with %d", target, got)
			}
		}
	}
}
