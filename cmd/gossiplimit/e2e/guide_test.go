//go:build e2e && unix

package e2e

import (
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"
)

// A reader must be able to build the service from the page alone.
func TestTheGuideShowsItsWholeProgram(t *testing.T) {
	page := readFile(t, checkout, "docs", "guide.md")
	for _, file := range []string{"main.go", "routes.go", "policy.yaml", "schema.sql"} {
		text := readFile(t, checkout, "docs", "guide", file)
		if filepath.Ext(file) == ".go" {
			_, text, _ = strings.Cut(text, "\n)\n\n") // the end of the imports
		}
		for paragraph := range strings.SplitSeq(text, "\n\n") {
			if !strings.Contains(page, paragraph) {
				t.Errorf("the page lacks this of %s:\n%s", file, paragraph)
			}
		}
	}
}

// Two instances run with the manifest's flags, on PostgreSQL. Then both stop, and one starts.
func TestTheGuidesServiceInProduction(t *testing.T) {
	dir, source := t.TempDir(), filepath.Join(checkout, "docs", "guide")
	program := filepath.Join(dir, "saas")
	run(t, source, "go", "build", "-o", program)
	flags, probes := checkManifest(t, guideManifest, program)

	dsn := os.Getenv("GOSSIPLIMIT_TEST_POSTGRES")
	if dsn == "" {
		t.Skip("GOSSIPLIMIT_TEST_POSTGRES is not set; .ci/postgres runs a command with it")
	}
	schema := "s" + strings.ToLower(rand.Text())
	dsn += "&search_path=" + schema
	t.Setenv("DATABASE_URL", dsn)
	db, err := pgx.Connect(t.Context(), dsn)
	must(t, err)
	defer db.Close(t.Context())
	_, err = db.Exec(t.Context(), "CREATE SCHEMA "+schema+";"+readFile(t, source, "schema.sql"))
	must(t, err)

	flags["-policy"] = filepath.Join(source, "policy.yaml")
	flags["-gossip-key-file"] = writeFile(t, dir, "keys", run(t, "", binary, "keygen"))
	flags["-admin-token-file"] = writeFile(t, dir, "admin.token", adminToken)
	flags["-gossip-join"], flags["-drain-delay"], flags["-zone"] = freeAddr(t, 20000), "0s", ""
	start := func(gossip string) *process {
		flags["-gossip-bind"], flags["-listen"], flags["-admin"] = gossip, freeAddr(t, 22000), freeAddr(t, 24000)
		var args []string
		for name, value := range flags {
			args = append(args, name+"="+value)
		}
		p := spawn(t, program, args...)
		p.Listen, p.Admin = flags["-listen"], flags["-admin"]
		await(t, "ready and listening", true, func() bool {
			ready, _ := fetch(t.Context(), p.Admin, "/readyz", "")
			_, err := fetch(t.Context(), p.Listen, "/", "")
			return ready.status == http.StatusOK && err == nil
		})
		wantProbesPass(t, p, probes)
		return p
	}
	awaitLimits := func(p *process, path, want string) {
		t.Helper()
		await(t, path, want, func() string { return gjson.Get(get(t, p.Listen, "/me/limits", "acme-key").body, path).String() })
	}
	const words, api = `#(name=="words").`, `#(name=="api").`

	first, second := start(flags["-gossip-join"]), start("127.0.0.1:0")
	awaitWhole(t, []*process{first, second})
	awaitLimits(first, api+"rate", "600/min")
	awaitLimits(first, words+"rate", "5000000/month")
	if limits := get(t, first.Listen, "/me/limits", "acme-key").body; gjson.Get(limits, words+"renews").Time().Day() != 9 {
		t.Errorf("the month does not begin on the contract's day: %s", limits)
	}
	_, err = send(t.Context(), http.MethodPost, first.Listen, "/generate?prompt=one+two+three", "acme-key", "")
	must(t, err)
	run(t, dir, binary, "override", "acme", "-limit", "api", "-rate", "5000/min", "-for", "1d",
		"-admin", first.Admin, "-admin-token-file", "admin.token")
	wantKept := func(p *process) {
		awaitLimits(p, words+"used", "3")
		awaitLimits(p, api+"rate", "5000/min")
	}
	wantKept(second)
	terminate(t, first, second)
	wantKept(start(flags["-gossip-join"]))
}
