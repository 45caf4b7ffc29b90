package main

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

func invoke(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = run(t.Context(), args, cli.IO{In: strings.NewReader(""), Out: &out, Err: &errs})
	return status, out.String(), errs.String()
}

func TestDispatch(t *testing.T) {
	for _, c := range []struct {
		args           string
		status         int
		stdout, stderr string
	}{
		{"", 2, "", "Usage: gossiplimit COMMAND"},
		{"help", 0, "keygen", ""},
		{"help help", 0, "keygen", ""},
		{"--help", 0, "keygen", ""},
		{"srve", 2, "", `no command "srve"`},
		{"help srve", 2, "", `no command "srve"`},
		{"version", 0, "gossiplimit", ""},
		{"--version", 0, "gossiplimit", ""},
		{"keygen extra", 2, "", "no arguments"},
		{"serve -nonsense", 2, "", `See "gossiplimit serve -h"`},
		{"check ../../testdata/policies/simple.yaml", 0, "valid", ""},
		{"check absent.yaml", 1, "", "absent.yaml"},
	} {
		status, stdout, stderr := invoke(t, strings.Fields(c.args)...)
		has := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		if status != c.status || !has(stdout, c.stdout) || !has(stderr, c.stderr) {
			t.Errorf("%q: status %d, output %q, errors %q; want %d, %q, %q", c.args, status, stdout, stderr, c.status, c.stdout, c.stderr)
		}
	}
}

func TestEveryCommandHasHelp(t *testing.T) {
	for _, c := range commands() {
		if status, stdout, _ := invoke(t, "help", c.name); status != 0 || !strings.HasPrefix(stdout, "Usage: gossiplimit "+c.name) {
			t.Errorf("%s: status %d, output %q", c.name, status, stdout)
		}
	}
}

func TestKeygen(t *testing.T) {
	_, first, _ := invoke(t, "keygen")
	_, second, _ := invoke(t, "keygen")
	key, err := base64.StdEncoding.DecodeString(strings.TrimSuffix(first, "\n"))
	if err != nil || len(key) != 32 || first == second {
		t.Errorf("keys %q and %q: %v", first, second, err)
	}
}
