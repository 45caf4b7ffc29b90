package compiled

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"unicode"
)

// respell returns a path that some common backend routes as it does this one.
func respell(rng *rand.Rand, path string, format bool) string {
	path = strings.TrimSuffix(path, "/")
	if format {
		path += []string{"", ".json", ".xml", ".csv.json", ".csv.", "."}[rng.IntN(6)]
	}
	var out strings.Builder
	odd := rng.IntN(2) == 0
	for _, r := range path {
		if rng.IntN(4) == 0 {
			r = unicode.SimpleFold(r)
		}
		switch {
		case odd && r == '/':
			out.WriteString([]string{"/", "/", "//", "/./", "/x/../", "/x/%2E%2e/"}[rng.IntN(6)])
		case odd && r < unicode.MaxASCII && rng.IntN(6) == 0:
			fmt.Fprintf(&out, "%%%02x", r)
		case r == '/' || rng.IntN(2) == 0:
			out.WriteRune(r)
		default:
			out.WriteString(url.PathEscape(string(r)))
		}
	}
	before := []string{"", "", "", "", "//u@a", `/\host`}[rng.IntN(6)]
	return before + out.String() + []string{"", "/"}[rng.IntN(2)] + []string{"", "", "?A=/b.c", "?#", "\xa0", "\xa0\xa0"}[rng.IntN(6)]
}

func decoded(path string) string {
	text, _ := url.PathUnescape(path) // a broken escape gives "", which is no route's path
	return text
}

func TestGeneratedSpellings(t *testing.T) {
	rng := rand.New(rand.NewPCG(14, 1))
	for _, route := range []struct{ pattern, path string }{
		{"/login", "/login"}, {"/items/", "/items/"}, {"/items/{$}", "/items/"}, {"/api/getUser", "/api/getUser"},
		{"/users/{id}/keys", "/users/7/keys"}, {"/Café/{rest...}", "/Café/"}, {"/session.{format}", "/session"},
		{"/v1/signIn.{format}", "/v1/signIn"}, {"/v1.2.{format}", "/v1.2"},
	} {
		limited := mustCompile(t, fmt.Sprintf(`limits:
  - {name: route, rate: 9/s, match: {path: %q}, costs: [{match: {path: %[1]q}, cost: 5}]}
  - {name: others, rate: 9/s, match: {paths: [/logins, /item, /a, /b, /c, /api/getUsers, "/users/{id}/key"]}}`, route.pattern))
		exempt := mustCompile(t, fmt.Sprintf("exempt: {paths: %q}\n%s", route.pattern, oneLimit))
		format := strings.HasSuffix(route.pattern, ".{format}")
		for range 500 {
			path := respell(rng, route.path, format)
			if r := limited.Match(nil, "GET", "", path); len(r.Hits) != 1 || !meets(r, 0) || r.Hits[0].Cost(1) != 5 {
				t.Fatalf("%s against %s: got %+v", path, route.pattern, r)
			}
			sent, _, _ := strings.Cut(path, "?")
			if format && decoded(sent) != route.path {
				sent = sent[:max(0, strings.LastIndexByte(sent, '.'))]
			}
			if exempt.Match(nil, "GET", "", path).Exempt && decoded(sent) != route.path {
				t.Fatalf("%s gains the exemption of %s", path, route.pattern)
			}
		}
	}
}

func TestExactPaths(t *testing.T) {
	c := mustCompile(t, `{exact_paths: true, limits: [{name: a, rate: 1/s, match: {paths: [/login, /items/, /getUser, "/In.{format}"]}}]}`)
	checkRoundTrip(t, c)
	for want, list := range map[bool]string{
		true:  "/login //login /%6cogin /items/ /getUser /In.json",
		false: "/LOGIN /login/ /items /getuser /in.json /In.json/",
	} {
		for path := range strings.FieldsSeq(list) {
			if got := meets(c.Match(nil, "GET", "", path), 0); got != want {
				t.Errorf("%s: got %v", path, got)
			}
		}
	}
}

func TestSpellingsOfAParameter(t *testing.T) {
	l := mustCompile(t, `limits: [{name: a, rate: 1/s, by: "param:id", match: {paths: ["/users/{id}.{format}", "/users/{id}/keys.{format}"]}}]`).Limits[0]
	for path, want := range map[string]string{
		"/users/7.csv.json": "7", "/users/7.csv.": "7", "/users/7\xa0": "7", "//u@a/users/7": "7", "/users/7/keys.tar.gz": "7", "/users/voilà": "voilà",
	} {
		if got := l.Param("id", "GET", path); got != want {
			t.Errorf("%q gives %q, want %q", path, got, want)
		}
	}
}

func TestALetterThatEndsInA0IsNoSpace(t *testing.T) {
	if !mustCompile(t, "exempt: {paths: /voilà}\n"+oneLimit).Match(nil, "GET", "", "/voilà").Exempt {
		t.Error("/voilà has lost its exemption")
	}
}
