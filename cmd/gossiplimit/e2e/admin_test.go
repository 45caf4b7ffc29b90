//go:build e2e && unix

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tidwall/gjson"
)

const adminToken = "admin-token-of-the-end-to-end-tests"

// adminFlag turns the admin API on.
func adminFlag(t *testing.T) string {
	return "-admin-token-file=" + writeFile(t, t.TempDir(), "token", adminToken)
}

// api calls the admin API, and wants it to succeed.
func (p *process) api(method, path, body string) gjson.Result {
	p.t.Helper()
	a, err := send(p.t.Context(), method, p.Admin, path, adminToken, body)
	must(p.t, err)
	if a.status != http.StatusOK {
		p.t.Fatalf("%s %s at %s: status %d: %s", method, path, p.Gossip, a.status, a.body)
	}
	return gjson.Parse(a.body)
}

// usage reads a token's usage through the admin API. Unlike a header, it can exceed the limit.
func (p *process) usage(limit, token string) gjson.Result {
	p.t.Helper()
	return p.api("POST", "/v1/usage", fmt.Sprintf(`{"limit": %q, "token": %q}`, limit, token)).Get("usage.0")
}

func awaitUsage(t *testing.T, nodes []*process, limit, token string, want int) {
	t.Helper()
	for _, p := range nodes {
		what := fmt.Sprintf("%s's usage of %s at %s", token, limit, p.Gossip)
		await(t, what, want, func() int { return int(p.usage(limit, token).Get("used").Int()) })
	}
}
