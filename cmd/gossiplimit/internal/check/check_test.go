package check

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

const (
	full    = "../../../../testdata/policies/full.yaml"
	tenants = "../../../../testdata/policies/tenants.yaml"
)

// invoke returns the output with single spaces between its columns.
func invoke(t *testing.T, stdin string, args ...string) (string, error) {
	var out, squeezed strings.Builder
	err := Run(t.Context(), args, cli.IO{In: strings.NewReader(stdin), Out: &out})
	for line := range strings.Lines(out.String()) {
		squeezed.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return squeezed.String(), err
}

func write(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestOutput(t *testing.T) {
	unverified := write(t, `
limits:
  - {name: keys, by: token, rate: 9/s, algorithm: token-bucket, burst: 3, costs: [{match: {path: /big}, cost: 4}]}
  - {name: tenants, by: "header:X-Tenant", rate: 5/min, overrides: {blue: 7/min}}`)
	for _, c := range []struct {
		name, stdin string
		args, want  []string
	}{
		{"summary", "", []string{full}, []string{
			"The policy is valid: 5 limits, 3 tokens.",
			"api client 60/min sliding-window every request pro 600/min; 3 overrides; 3 route costs",
			"login ip 5/min sliding-log POST /login strict",
			"mail global 10/s leaky-bucket, queue 20 mail.example.com -",
		}},
		{"terms and logins", "", []string{tenants}, []string{
			"tokens client + attr:model 100000/min sliding-window every request",
			"spend client 5000000/month fixed-window in Europe/Berlin, from day 9 requests that name it pro 9000000/month; notifies at 80%, 100%",
			"login query:user 5/15min sliding-window POST /login.{format} counts only 401, 403; cleared by 204; bans for 1m, doubling up to 24h; hidden",
			"exports host + param:org 10/7d fixed-window, from Monday *.example.com /orgs/{org}/exports counts only 200-299",
		}},
		{"wildcard", "", []string{tenants, "https://A.example.com/ORGS/a%20b/exports/"}, []string{
			"exports its host a.example.com + param:org a b 10/7d", "exports counts only 200-299", "spend it is explicit",
		}},
		{"named limit", "", []string{tenants, "-limit", "spend", "-client", "acme"}, []string{"spend client acme 5000000/month", "tokens the request names other limits"}},
		{"attribute and query", "", []string{tenants, "-client", "acme", "-attr", "model=tok-1", "-also", "spend", "-method", "POST", "/login?user=tok-2"}, []string{
			"tokens its client + attr:model 500000/min", "spend client acme", "login its query:user 5/15min",
		}},
		{"missing values", "", []string{tenants, "-method", "POST", "/login"}, []string{
			"tokens its client + attr:model, but it has no attr:model", "login its address, as it has no query:user",
		}},
		{"no limits", "", []string{write(t, "call_site_limits: true")}, []string{"The policy is valid: 0 limits", "A request may name a limit"}},
		{"warning", "", []string{unverified}, []string{`warning: limit "keys": by: token counts an unverified token`}},
		{"client with an override", "\ufefftok-acme-1\r\n", []string{full, "-token-file", "-", "-method", "post", "https://mail.example.com/export?a"}, []string{
			"Request: POST mail.example.com/export from 198.51.100.1", "Plan: pro", "Priority: normal",
			"api client acme 5000/min sliding-window an override 20",
			"monthly client acme 100000/month fixed-window in Europe/Berlin, shadow the limit 1",
			"inflight everyone together 16 at once plan pro 1",
			"login it applies only to POST /login",
		}},
		{"token that is its own client", "", []string{full, "-header", "authorization: bearer tok-solo"}, []string{"api its token unlimited an override -"}},
		{"unknown token", "tok-made-up", []string{full, "-token-file", "-", "/ping"}, []string{
			"Token: not listed", "api address 198.51.100.1 60/min sliding-window the limit 0",
		}},
		{"named client", "", []string{full, "-client", "ann\x1b", "-plan", "pro"}, []string{
			`api client ann\x1b 600/min sliding-window, priority high plan pro 1`,
		}},
		{"forwarded", "", []string{full, "-ip", "10.0.0.1", "-header", "X-Forwarded-For: 2001:db8::9"}, []string{
			"api address 2001:db8::/64 0/min sliding-window an override 1", `Even with nothing used, "api" refuses it: limited.`,
		}},
		{"behind NAT64", "", []string{full, "-ip", "64:ff9b::198.51.100.9"}, []string{"api address 198.51.100.9 60/min"}},
		{"other spelling", "", []string{full, "-method", "POST", "-path", "/static/%2e%2e/login"}, []string{
			"login address 198.51.100.1 5/min sliding-log, strict the limit 1", `With nothing used, it is admitted, and "login" has the least left: 4.`,
		}},
		{"exempt path", "", []string{full, "/healthz"}, []string{"api the path is exempt", "No limit can refuse it."}},
		{"path exempt from one limit", "", []string{full, "/usage"}, []string{"monthly the path is exempt", "api address"}},
		{"exempt client", "", []string{full, "-client", "monitor"}, []string{"api the client or its address is exempt"}},
		{"header and cost", "tok-made-up", []string{unverified, "-token-file", "-", "-header", "x-tenant:blue", "/big"}, []string{
			"keys its token 9/s token-bucket, burst 3 the limit 4", "tenants its X-Tenant 7/min sliding-window an override 1",
			`Even with nothing used, "keys" refuses it: too costly.`,
		}},
	} {
		out, err := invoke(t, c.stdin, c.args...)
		for _, want := range c.want {
			if !strings.Contains("\n"+out, "\n"+want) {
				t.Errorf("%s: no line begins %q; error %v, output:\n%s", c.name, want, err, out)
			}
		}
		if strings.Contains(out, "tok-") {
			t.Errorf("%s: a token is shown:\n%s", c.name, out)
		}
	}
}

func TestErrors(t *testing.T) {
	for _, c := range []struct {
		args        []string
		stdin, want string
		usage       bool
	}{
		{[]string{write(t, "limits:\n  - name: a\n    rtae: 1/s\n")}, "", `line 3: `, false},
		{[]string{write(t, "limits:\n  - name: a\n    rtae: 1/s\n")}, "", `did you mean "rate"`, false},
		{nil, "", "give the policy", true},
		{[]string{full, "other.yaml"}, "", "give a URL", true},
		{[]string{full, "-path", "/a", "/b"}, "", "either", true},
		{[]string{full, "-header", "Bearer tok-secret"}, "", "Name: value", true},
		{[]string{full, "-attr", "tok-secret"}, "", "name=value", true},
		{[]string{full, "-token-file", "tok-secret"}, "", "-token-file", false},
		{[]string{full, "-token-file", "-"}, "tok-secret\ntok-secret", "one token", false},
	} {
		out, err := invoke(t, c.stdin, c.args...)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "tok-secret") || errors.Is(err, cli.ErrUsage) != c.usage || out != "" {
			t.Errorf("%q: error %v, output %q; want %q", c.args, err, out, c.want)
		}
	}
}
