//go:build e2e && unix

package e2e

import (
	"cmp"
	"flag"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var releaseFlag = flag.String("release", "", "the released `commit` that TestCompat compares with")

// release is the last release, built from the repository's history. Each check asks
// it what users may rely on, so there is no list of names to keep up to date.
type release struct{ source, binary string }

func TestCompat(t *testing.T) {
	if *releaseFlag == "" {
		t.Skip("no -release: run make compat")
	}
	r := release{source: t.TempDir(), binary: filepath.Join(t.TempDir(), "released")}
	archive := filepath.Join(t.TempDir(), "release.tar")
	run(t, checkout, "git", "archive", "--output", archive, *releaseFlag)
	run(t, r.source, "tar", "-xf", archive)
	run(t, r.source, "go", "build", "-o", r.binary, "./cmd/gossiplimit")

	t.Run("Programs", r.testPrograms)
	t.Run("Names", r.testNames)
	t.Run("Flags", r.testFlags)
	t.Run("Policies", r.testPolicies)
	t.Run("Routes", r.testRoutes)
	t.Run("Metrics", r.testMetrics)
	t.Run("Snapshot", r.testSnapshot)
	t.Run("MixedCluster", r.testMixedCluster)
	t.Run("MixedZones", r.testMixedZones)
	t.Run("Upgrade", r.testUpgrade)
}

var (
	commandInHelp = regexp.MustCompile(`(?m)^  (\w+)  `)
	flagInHelp    = regexp.MustCompile(`(?m)^  (-\S+)( \S+)?\s.*?(?:\(default "?(.*?)"?\))?$`)
)

// documentedValues are for flags that have no default, and a syntax of their own.
var documentedValues = map[string]string{
	"-cors-origins":    "https://example.com",
	"-duration-unit":   "ms",
	"-gateway-headers": "client=X-User",
	"-rate":            "5/min",
	"-time-marks":      "end",
}

// testFlags gives each flag a value that the release takes.
func (r release) testFlags(t *testing.T) {
	// A command parses every flag before -h, and then starts nothing.
	takes := func(program, command, arg string) bool {
		return exec.CommandContext(t.Context(), program, command, arg, "-h").Run() == nil
	}
	checked := 0
	for _, command := range commandInHelp.FindAllStringSubmatch(run(t, "", r.binary, "help"), -1) {
		name := command[1]
		run(t, "", binary, name, "-h")
	flags:
		for _, f := range flagInHelp.FindAllStringSubmatch(run(t, "", r.binary, name, "-h"), -1) {
			args := []string{f[1]}
			if f[2] != "" {
				args = []string{f[1] + "=1", f[1] + "=1s", f[1] + "=local", f[1] + "=Name: value"}
			}
			if value := cmp.Or(f[3], documentedValues[f[1]]); value != "" {
				args = append([]string{f[1] + "=" + value}, args...)
			}
			for _, arg := range args {
				if !takes(r.binary, name, arg) {
					continue
				}
				if !takes(binary, name, arg) {
					t.Errorf("%s no longer takes %s", name, arg)
				}
				checked++
				continue flags
			}
			t.Errorf("the release's %s takes none of %q: add one to documentedValues", name, args)
		}
	}
	wantAtLeast(t, "flags checked", checked, 50)
}

func (r release) testPolicies(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(r.source, "testdata", "*", "*.yaml"))
	must(t, err)
	for _, file := range files {
		run(t, "", binary, "check", file)
	}
	wantAtLeast(t, "policies checked", len(files), 3)
}

// wantAnnounced lets something that the release documented be gone only if the changelog's
// first section, which is for the next release, names it.
func wantAnnounced(t *testing.T, name string) {
	t.Helper()
	next := strings.Split(readFile(t, checkout, "CHANGELOG.md"), "\n## ")[1]
	if !strings.Contains(next, "`"+name+"`") {
		t.Errorf("%s is gone, and CHANGELOG.md does not say what to do instead", name)
	}
}

// wantAtLeast keeps a check from passing because it found nothing to compare.
func wantAtLeast(t *testing.T, what string, got, least int) {
	t.Helper()
	t.Logf("%s: %d", what, got)
	if got < least {
		t.Errorf("%s: want at least %d", what, least)
	}
}
