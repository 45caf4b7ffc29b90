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
