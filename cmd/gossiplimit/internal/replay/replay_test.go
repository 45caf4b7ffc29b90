package replay

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestDecisionsAreInFileOrder(t *testing.T) {
	log := at(9000, "192.0.2.1") + "junk\n" + at(0, "192.0.2.1") + at(0, "192.0.2.1", "path", "/healthz")
	got := decisionsOf(t, "exempt: {paths: [/healthz]}\n"+oneLimit("rate: 1/min, algorithm: sliding-log"), log)
	if pattern(got) != "-++" || got[0].Line != 1 || got[1].Line != 3 || got[2].Reason != "exempt" {
		t.Fatalf("got %+v", got)
	}
	if d := got[0]; d.Limit != "api" || d.Reason != "limited" || d.RetryAfter != 51 || d.Client != "192.0.2.1" {
		t.Errorf("got %+v", d)
	}
}

func TestTheReport(t *testing.T) {
	got := output(t, read(t, root+"/testdata/logs/api.yaml"), "", root+"/testdata/logs/api.jsonl")
	if manual := read(t, root+"/docs/replay.md"); !strings.Contains(manual, "\n"+got+"```") {
		t.Errorf("docs/replay.md shows another report than\n%s", got)
	}
	for line := range strings.Lines(got) {
		if len(line) > lineWidth+1 {
			t.Errorf("too wide: %q", line)
		}
	}
}

func TestShadowLimitSeesOnlyAdmittedRequests(t *testing.T) {
	policy := oneLimit("rate: 4/min") + "- {name: trial, rate: 2/min, shadow: true}\n"
	log := strings.Repeat(at(0, "192.0.2.1"), 7)
	rep := reportOf(t, policy, log)
	if rep.Refused != 3 || rep.Limits[0].Refused != 3 || rep.Limits[1].Refused != 2 || rep.MostRefused[0].Shadowed != 2 {
		t.Errorf("got %+v", rep)
	}
	if d := decisionsOf(t, policy, log); !d[2].Allowed || !slices.Equal(d[2].Shadowed, []string{"trial"}) || d[1].Shadowed != nil {
		t.Errorf("got %+v", d)
	}
}

func TestNodesShareTheLimit(t *testing.T) {
	t.Parallel()
	policy, log := oneLimit("rate: 20/min"), strings.Repeat(at(0, "192.0.2.1"), 200)
	held := reportOf(t, policy, log, "-nodes", "5")
	if held.Admitted < 19 || held.Admitted > 24 || held.Held == 0 {
		t.Errorf("with the hold, %d were admitted and %d waited", held.Admitted, held.Held)
	}
	if free := reportOf(t, policy, log, "-nodes", "5", "-max-hold", "0"); free.Admitted != 100 || free.Held != 0 {
		t.Errorf("without the hold, %d were admitted and %d waited", free.Admitted, free.Held)
	}
	if strict := reportOf(t, oneLimit("rate: 20/min, strict: true"), log, "-nodes", "5"); strict.Admitted != 20 {
		t.Errorf("a strict limit admitted %d", strict.Admitted)
	}
}

func TestHostNamesMatchNoAddress(t *testing.T) {
	log := strings.Repeat(at(0, "a.example")+at(0, "b.example"), 2) + at(0, "A.Example")
	first, err := rosterOf(t, compile(t, oneLimit("rate: 1/min"))).addressOfHost("a.example")
	if err != nil {
		t.Fatal(err)
	}
	for _, keys := range []string{
		"exempt: {addresses: [240.0.0.0/4]}",
		"exempt: {addresses: [0.0.0.0/0]}",
		"exempt: {addresses: [240.0.0.0/4, '::/0']}",
		"overrides: {" + first.String() + ": unlimited}",
	} {
		if got := pattern(decisionsOf(t, oneLimit("by: ip, rate: 1/min, "+keys), log)); got != "++---" {
			t.Errorf("%s: got %s", keys, got)
		}
	}
	if got := pattern(decisionsOf(t, oneLimit("rate: 1/min"), at(0, "a.example")+at(1, first.String()))); got != "++" {
		t.Errorf("a host name shared the counter of an address in the log: %s", got)
	}
	if _, err := rosterOf(t, compile(t, oneLimit("rate: 1/min, exempt: {addresses: [0.0.0.0/0, '::/0']}"))).addressOfHost("a"); err == nil {
		t.Error("a host name was given an exempt address")
	}
}

func compile(t *testing.T, text string) *compiled.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	ready, err := compiled.Compile(p)
	if err != nil {
		t.Fatal(err)
	}
	return ready
}

func TestWildDates(t *testing.T) {
	t.Parallel()
	dated := func(when string) string { return at(0, "192.0.2.1", "time", when) }
	log := strings.Repeat(at(0, "192.0.2.1"), 3) + dated("1970-01-01T00:00:00Z") + strings.Repeat(dated("2099-12-31T23:59:59Z"), 3) +
		dated("2200-01-01T00:00:00Z") + dated("9999-01-01T00:00:00Z") + dated("0001-01-01T00:00:00Z")
	for _, algorithm := range []string{"sliding-window", "sliding-log", "fixed-window", "token-bucket"} {
		for _, nodes := range []string{"1", "2"} {
			policy := oneLimit("rate: 2/min, algorithm: " + algorithm)
			rep := reportOf(t, policy, log, "-nodes", nodes)
			if rep.Requests != 7 || rep.Skipped != 3 || rep.Refused != 2 || *rep.Limits[0].Tiers[0].Peak != 3 {
				t.Errorf("%s on %s: got %+v", algorithm, nodes, rep)
			}
		}
	}
}

func TestNotes(t *testing.T) {
	plain := at(1, "192.0.2.1")
	for _, c := range []struct{ limit, log, want string }{
		{"concurrency: 1", plain + plain, "no durations"},
		{"by: 'header:X-Key', rate: 1/min", plain, "counts by a header"},
		{"by: token, rate: 1/min", at(1, "192.0.2.1", "token", "REDACTED"), "the log has none"},
		{"rate: 1/min", at(1, "192.0.2.1", "token", "x"), "does not list"},
		{"by: ip, rate: 1/min", at(1, "", "token", "x"), "no address"},
		{"rate: 1/min, match: {host: a.example}", plain, "names no hosts"},
		{"rate: 1/min", at(0, "192.0.2.1", "duration", "1s"), "whole seconds"},
		{"rate: 1/min, match: {method: POST}", at(1, "192.0.2.1", "method", ""), "names no methods"},
		{"rate: 1/min", at(1, "192.0.2.1", "path", "", "route", "/a"), "has no paths"},
		{"rate: 1/min, match: {path: /a}", plain + at(1, "192.0.2.1", "path", ""), "no path for 1 request"},
		{"rate: 1/min", at(1, "192.0.2.1", "duration", "250"), "-duration-unit"},
		{"rate: 1/min", at(1, "192.0.2.1", "x_forwarded_for", "203.0.113.9"), "not in trusted_proxies"},
		{"concurrency: 1", at(1, "192.0.2.1", "duration", "9000000000s") + at(2, "192.0.2.1", "duration", "0s"), "cut to an hour"},
		{"rate: 1/min", at(1, "192.0.2.1", "duration", "1s") + at(2, "192.0.2.1", "duration", "n/a"), "no readable duration for 1 request"},
		{"rate: 1/min", at(1, "192.0.2.1, 10.0.0.1"), "The first was taken"},
	} {
		if notes := reportOf(t, oneLimit(c.limit), c.log).Notes; len(notes) != 1 || !strings.Contains(notes[0], c.want) {
			t.Errorf("%s: want one note with %q, got %q", c.limit, c.want, notes)
		}
	}
}

func TestNoTokenOrControlIsPrinted(t *testing.T) {
	const token = "tok-secret"
	policy := `clients: {tokens: {odd: {client: "a\u202eb"}}}` + "\n" + oneLimit("by: token, rate: 1/min, overrides: {"+token+": 2/min}") +
		"- {name: account, rate: 9/min, match: {path: /odd}}\n"
	log := strings.Repeat(at(0, "192.0.2.1", "token", "Bearer "+token)+at(0, "a\u202eb")+at(0, "192.0.2.2", "token", "odd", "path", "/odd")+at(0, "c\x1b[2J"), 3) + token + "\x1b[2J\n"
	path := filepath.Join(t.TempDir(), "decisions")
	text, object := output(t, policy, log, "-decisions", path), output(t, policy, log, "-json")
	if !strings.Contains(text, `a\u202eb`) || !strings.Contains(object, `a\\u202eb`) {
		t.Errorf("the account's name is not escaped in %q or %q", text, object)
	}
	for _, out := range []string{text, object, read(t, path)} {
		if strings.Contains(out, token) || strings.ContainsAny(out, "\x1b\u202e") || strings.Contains(out, "sha256:") || !strings.Contains(out, "token of line 1") {
			t.Errorf("got %q", out)
		}
	}
}

func TestEverySourceGivesOneReport(t *testing.T) {
	policy, log := oneLimit("rate: 1/min"), read(t, root+"/testdata/logs/combined.log")
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := w.Write([]byte(log)); errors.Join(err, w.Close()) != nil {
		t.Fatal("cannot compress")
	}
	want := output(t, policy, log)
	for _, got := range []string{output(t, policy, log, "-"), output(t, policy, "", write(t, log)), output(t, policy, "", write(t, zipped.String()))} {
		if got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	policyText, logText := oneLimit("rate: 1/min"), at(0, "192.0.2.1")
	policy, log, link := write(t, policyText), write(t, logText), filepath.Join(t.TempDir(), "link")
	if err := os.Link(log, link); err != nil {
		t.Fatal(err)
	}
	in, err := os.Open(log)
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	for _, c := range []struct {
		args  []string
		want  string
		usage bool
	}{
		{[]string{"-decisions", log, log}, "overwrite the log", true},
		{[]string{"-decisions", link, log}, "overwrite the log", true},
		{[]string{"-decisions", log}, "overwrite the log", true},
		{[]string{"-decisions", policy, log}, "overwrite the policy", true},
		{[]string{"-decisions", t.TempDir(), log}, "folder", true},
		{[]string{"-decisions", link + "-not/d", log}, "-decisions", false},
		{[]string{"-policy", ""}, "-policy FILE", true},
		{[]string{log, log}, "one log", true},
		{[]string{"-nodes", "0"}, "-nodes", true},
		{[]string{"-sync-interval", "1ns"}, "-sync-interval", true},
		{[]string{"-format", "xml"}, "auto, clf or json", true},
		{[]string{"-time-marks", "middle"}, "start or end", true},
		{[]string{"-duration-unit", "h"}, "s, ms, us or ns", true},
		{[]string{"-max-requests", "-1"}, "-max-requests", true},
		{[]string{policy}, "no readable line", false},
	} {
		err := Run(t.Context(), append([]string{"-policy", policy}, c.args...), cli.IO{In: in, Out: io.Discard})
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, cli.ErrUsage) != c.usage {
			t.Errorf("%q: got %v, want %q", c.args, err, c.want)
		}
	}
	if read(t, log) != logText || read(t, policy) != policyText {
		t.Error("an input was changed")
	}
}

func TestProgressIsCleared(t *testing.T) {
	var out strings.Builder
	bar := progress{out: &out}
	bar.show("Reading", 1, 4)
	bar.end()
	bar.show("Reading", 2, 4)
	if want := clearLine + "Reading: 25%" + clearLine; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}
