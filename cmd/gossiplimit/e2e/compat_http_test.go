//go:build e2e && unix

package e2e

import (
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// pair starts the release and this version, each in a cluster of its own.
func (r release) pair(t *testing.T, flags ...string) (old, current *process) {
	flags = append(flags, adminFlag(t))
	return newCluster(t, compatPolicy, flags...).of(r.binary).join(nil), newCluster(t, compatPolicy, flags...).join(nil)
}

// leaves gives the values in a JSON document by their paths, such as ".usage.0.used".
func leaves(doc gjson.Result) map[string]gjson.Result {
	if !doc.IsObject() && !doc.IsArray() {
		return map[string]gjson.Result{"": doc}
	}
	all := map[string]gjson.Result{}
	for key, value := range doc.ForEach {
		for path, leaf := range leaves(value) {
			all["."+key.String()+path] = leaf
		}
	}
	return all
}

// The hot keys of the status have given way to /v1/top.
var sampled = regexp.MustCompile(`^\.(hottest|most_refused)\b`)

// wantSameShape wants the old answer's status, headers and JSON fields in the new one.
func wantSameShape(t *testing.T, what string, old, current answer) {
	t.Helper()
	if current.status != old.status {
		t.Errorf("%s: status %d, and %d in the release", what, current.status, old.status)
		return
	}
	for name := range old.header {
		// The server leaves out the length of a long body.
		if current.header[name] == nil && name != "Content-Length" {
			t.Errorf("%s: the header %s is gone", what, name)
		}
	}
	if !gjson.Valid(old.body) {
		return
	}
	fields := leaves(gjson.Parse(current.body))
	for path, was := range leaves(gjson.Parse(old.body)) {
		is, found := fields[path]
		sameType := is.Type == was.Type || is.IsBool() && was.IsBool()
		if (!found || !sameType) && !sampled.MatchString(path) {
			t.Errorf("%s: %s is %q, and %s in the release", what, path, is.Raw, was.Raw)
		}
	}
}

var routeInSource = regexp.MustCompile(`Handle(?:Func)?\("([A-Z]+ /[^"]*)"`)

func (r release) adminRoutes(t *testing.T) (routes []string) {
	files, err := filepath.Glob(filepath.Join(r.source, "node", "admin", "*.go"))
	must(t, err)
	for _, file := range files {
		for _, match := range routeInSource.FindAllStringSubmatch(readFile(t, file), -1) {
			routes = append(routes, match[1])
		}
	}
	wantAtLeast(t, "admin routes", len(routes), 12)
	return routes
}

func (r release) testRoutes(t *testing.T) {
	upstream := "-upstream=" + startQuickUpstream(t)
	for mode, flags := range map[string][]string{"forward-auth": nil, "proxy": {upstream}} {
		old, current := r.pair(t, flags...)
		for _, what := range []string{"an admission", "a refusal"} {
			wantSameShape(t, mode+", "+what, get(t, old.Listen, "/single/", "alice"), get(t, current.Listen, "/single/", "alice"))
		}
	}

	const block = `{"address": "203.0.113.7", "block": true, "for": "1h"}`
	bodies := map[string]string{
		"PUT /v1/policy":       compatPolicy,
		"POST /v1/usage":       `{"limit": "window", "token": "alice", "plan": "pro"}`,
		"POST /v1/usage/list":  `{"limit": "window", "clients": ["acme"]}`,
		"POST /v1/why":         `{"token": "alice"}`,
		"POST /v1/usage/reset": `{"limit": "window", "key": "alice"}`,
		"POST /v1/overrides":   `{"limit": "window", "token": "alice", "rate": "5/min", "for": "1h"}`,
	}
	call := func(p *process, route string) answer {
		p.spend("window", "alice", 1)
		id := p.api("POST", "/v1/overrides", block).Get("id").String()
		method, path, _ := strings.Cut(strings.Replace(route, "{id}", id, 1), " ")
		a, err := send(t.Context(), method, p.Admin, path, adminToken, bodies[route])
		must(t, err)
		return a
	}
	for _, route := range r.adminRoutes(t) {
		old, current := r.pair(t)
		was := call(old, route)
		if was.status != http.StatusOK {
			t.Errorf("%s: the release answers %d, so mend the request: %s", route, was.status, was.body)
		}
		wantSameShape(t, route, was, call(current, route))
		old.kill()
		current.kill()
	}
}

// series returns the type lines and the samples' names and labels, each label on its
// own: a query still matches a sample that has gained a label.
func series(p *process) map[string]bool {
	found := map[string]bool{}
	for line := range strings.Lines(get(p.t, p.Admin, "/metrics", "").body) {
		if strings.HasPrefix(line, "# TYPE gossiplimit_") {
			found[strings.TrimSpace(line)] = true
		}
		if strings.HasPrefix(line, "gossiplimit_") {
			name := line[:strings.IndexAny(line, "{ ")]
			for _, label := range labelInSample.FindAllString(line, -1) {
				found[name+"{"+label+"}"] = true
			}
		}
	}
	return found
}

var (
	labelInSample = regexp.MustCompile(`\w+="[^"]*"`)
	nameInSeries  = regexp.MustCompile(`gossiplimit_\w+`)
)

func (r release) testMetrics(t *testing.T) {
	old, current := r.pair(t)
	was, is := series(old), series(current)
	for _, s := range slices.Sorted(maps.Keys(was)) {
		if !is[s] {
			wantAnnounced(t, nameInSeries.FindString(s))
		}
	}
	wantAtLeast(t, "metrics and labels checked", len(was), 100)
}
