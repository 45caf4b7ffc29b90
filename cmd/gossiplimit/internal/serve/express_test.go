//go:build e2e

package serve

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func startExpress(t *testing.T) (addr string) {
	// Debian's modules are here, where only Debian's own build of Node.js looks.
	program, env := find(t, "node"), append(os.Environ(), "NODE_PATH=/usr/share/nodejs")
	probe := exec.Command(program, "-e", "require.resolve('express')")
	probe.Env = env
	if probe.Run() != nil {
		t.Skip("Express is not installed; on Debian, apt-get install node-express")
	}
	addr = freeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	cmd := exec.Command(program, "testdata/express.js", port)
	cmd.Env = env
	run(t, addr, cmd)
	return addr
}

// respell changes a path in a few of the ways that some server ignores.
func respell(random *rand.Rand, path string) string {
	for range 1 + random.IntN(3) {
		at := 1 + random.IntN(len(path)-1)
		switch random.IntN(8) {
		case 0, 1:
			path = mixCase(random, path)
		case 2:
			path = strings.TrimSuffix(path, "/") + pick(random, "", "/", "/", "//", "/.")
		case 3:
			path = fmt.Sprintf("%s%%%02x%s", path[:at], path[at], path[at+1:])
		case 4:
			slash := strings.LastIndexByte(path[:at], '/')
			path = path[:slash] + pick(random, "//", "//", "/./", "/x/../", "/%2F", `/\`) + path[slash+1:]
		case 5:
			path = path[:at] + strings.Replace(path[at:], "/", pick(random, `\`, "%2F", ";a/"), 1)
		case 6:
			path += pick(random, ".json", ".", ".tar.gz", ".a%2Fb", ";a", "#", "#/a", "\xa0", "%20")
		case 7:
			path = strings.Replace(path, "7", pick(random, "a%2Fb|", "..", ".", "%2e%2e", "a;b", ";", `a\b`, "%2F", "a#b", "é"), 1)
		}
	}
	return pick(random, "", "", "", "http://a", "HTTP://A:80", "//u@a") + path + pick(random, "", "", "?", "?a=/b", "?#")
}

func TestExpressRoutesNoSpellingPastALimit(t *testing.T) {
	app := startExpress(t)
	routes := []struct{ name, method, pattern, path string }{
		{"login", "POST", "/login", "/login"},
		{"items", "GET", "/items/", "/items/"},
		{"keys", "GET", "/users/{id}/keys", "/users/7/keys"},
		{"files", "GET", "/files/{name}", "/files/7"},
		{"report", "GET", "/report.{format}", "/report.csv"},
		{"export", "GET", "/api/export", "/api/export"},
	}
	for _, route := range routes {
		t.Run(route.name, func(t *testing.T) {
			open := start(t, "limits: [{name: api, rate: 100000/hour}]", "-upstream", app)
			in := start(t, fmt.Sprintf("limits: [{name: route, rate: 1/day, match: {path: '%s %s'}}]", route.method, route.pattern), "-upstream", app)
			sendTarget(t, in.Listen, route.method, route.path).expect(t, 200)
			// Behind forward-auth, Express gets the target as the client sent it.
			auth := start(t, fmt.Sprintf("limits: [{name: route, rate: 0/day, match: {path: '%s %s'}}]\n", route.method, route.pattern)+trustLoopback)

			random, routed := rand.New(rand.NewPCG(1, 4)), map[string]bool{}
			const spellings = 1000
			for range spellings {
				method, target := route.method, respell(random, route.path)
				if method == "GET" {
					method = pick(random, "GET", "GET", "HEAD")
				}
				if sendTarget(t, open.Listen, method, target).header.Get("Handler") == route.name {
					routed[target] = true
				}
				if sendTarget(t, in.Listen, method, target).header.Get("Handler") == route.name {
					t.Errorf("%s %q reaches the handler", method, target)
				}
				if sendTarget(t, app, method, target).header.Get("Handler") == route.name &&
					get(auth.Listen, "/", "X-Forwarded-Method", method, "X-Forwarded-Uri", target).status != 429 {
					t.Errorf("%s %q passes forward-auth, and reaches the handler", method, target)
				}
			}
			t.Logf("of %d spellings, %d different ones reach the handler while the limit has room", spellings, len(routed))
			if len(routed) < 50 {
				t.Error("that is too few to show anything")
			}
		})
	}
}

func TestExpressDecodesTheSegmentsThatWereSent(t *testing.T) {
	in := start(t, "limits: [{name: api, rate: 100000/hour}]", "-upstream", startExpress(t))
	random := rand.New(rand.NewPCG(1, 4))
	for range 2000 {
		path := anyPath(random, "#", `\`, "é", "\u00a0")
		target := path + pick(random, "", "?a=b", "?#")
		text, err := base64.StdEncoding.DecodeString(sendTarget(t, in.Listen, "GET", target).expect(t, 404).header.Get("Segments"))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		err = json.Unmarshal(text, &got)
		if want := segments(t, path); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %q, %v, want %q", target, got, err, want)
		}
	}
}
