package compiled

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestDimensions(t *testing.T) {
	by := policy.ByEach(policy.ByHeader("x-org"), policy.ByClient, policy.ByAttr("Model"), policy.ByQuery("user[email]"), policy.ByCookie("sid"), policy.ByParam("id"), policy.ByHost)
	c, err := Compile(&policy.Policy{Limits: []policy.Limit{{Name: "a", Rate: policy.PerSecond(1), By: by, Match: policy.Match{Paths: []string{"/{id}"}}}}})
	if err != nil {
		t.Fatal(err)
	}
	checkRoundTrip(t, c)
	l := c.Limits[0]
	want := []Dimension{
		{DimensionHeader, "X-Org"}, {DimensionClient, ""}, {DimensionAttr, "Model"}, {DimensionQuery, "user[email]"},
		{DimensionCookie, "sid"}, {DimensionParam, "id"}, {DimensionHost, ""},
	}
	if !slices.Equal(l.Dimensions, want) || l.Header != "" {
		t.Errorf("got %v and header %q", l.Dimensions, l.Header)
	}
	for text, same := range map[string]string{"[ip]": "ip", "Client, ATTR:m": "[client, attr:m]"} {
		if !bytes.Equal(mustCompile(t, oneLimit+"    by: "+text).Marshal(), mustCompile(t, oneLimit+"    by: "+same).Marshal()) {
			t.Errorf("%s differs from %s", text, same)
		}
	}
	hosts := mustCompile(t, oneLimit+"    by: host\n    overrides: {API.example.com.: 2/s}")
	checkRoundTrip(t, hosts)
	if _, ok := hosts.Limits[0].KeyOverride(routing.CleanHost("api.example.com:443")); !ok {
		t.Error("a host has no override")
	}
}

func byParam(t *testing.T, paths ...string) *Policy {
	t.Helper()
	c, err := Compile(&policy.Policy{Limits: []policy.Limit{{Name: "a", Rate: policy.PerSecond(1), By: policy.ByParam("id"), Match: policy.Match{Paths: paths}}}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestParam(t *testing.T) {
	l := byParam(t, "/users/{id}/", "/users/by-name/{id}", "POST /keys/{id}.{format}", "/files/{id...}", "/get/{id}/{$}").Limits[0]
	for path, want := range map[string]string{
		"/users/Ann/x?a=b": "Ann", "/USERS/ann": "ann", "/users/a%20b/": "a b", "/users/%61nn/": "ann", "/users/a%2Fb/x": "a/b",
		"/users/x/../ann/": "ann", "/users/x/%2e%2e/ann/": "ann", "/users/x%2f..%2fann/": "ann", "/users/ann;x/": "ann", "/users/%2561/": "%61",
		"/users/by-name/ann": "ann", "/keys/7.json": "7", "/keys/7": "7", "/files/a/b%20c/": "a/b c", "/get/7": "7",
		"/users/": "", "/get/7/x": "", "/other/7": "", "": "",
	} {
		if got := l.Param("id", "POST", path); got != want {
			t.Errorf("%s gives %q, want %q", path, got, want)
		}
	}
	if got := l.Param("id", "GET", "/keys/7"); got != "" {
		t.Errorf("another method gives %q", got)
	}
	if n := testing.AllocsPerRun(100, func() { l.Param("id", "GET", "/Users/7/posts") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestEverySpellingGivesOneParam(t *testing.T) {
	rng := rand.New(rand.NewPCG(12, 1))
	for _, route := range []struct{ pattern, path string }{
		{"/users/{id}/keys", "/users/%d/keys"}, {"/Café/{id}/", "/Café/%d/x"}, {"/a/{id}.{format}", "/a/%d"}, {"/a/{id}/in.{format}", "/a/%d/in"}, {"/a/{id...}", "/a/%d"},
	} {
		c := byParam(t, route.pattern)
		for id := range 300 {
			path := respell(rng, fmt.Sprintf(route.path, id), strings.HasSuffix(route.pattern, ".{format}"))
			if got := c.Limits[0].Param("id", "GET", path); got != fmt.Sprint(id) || !meets(c.Match(nil, "GET", "", path), 0) {
				t.Fatalf("%s against %s gives %q", path, route.pattern, got)
			}
		}
	}
}
