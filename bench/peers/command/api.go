package command

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// script has wrk go round 1,000 keys. Its verbs take the token and the body.
const script = `
local calls, at = {}, 0
function init()
  local headers = {["Authorization"] = "Bearer %s", ["Content-Type"] = "application/json"}
  for i = 1, 1000 do calls[i] = wrk.format("POST", nil, headers, string.format(%q, i)) end
end
function request()
  at = at %% #calls + 1
  return calls[at]
end
`

// api is an HTTP API that takes one check a call.
type api struct {
	url, token string
	// body has one verb, for the number of a key.
	body string
	// counted matches the answer to a check that was admitted and has left less than the limit.
	counted string
}

// API returns the checks a second of one node's HTTP API.
func API(ctx context.Context, binary string, d time.Duration) (rate float64, err error) {
	addr, errAddr := load.FreeAddr()
	token, tokenFile := rand.Text()+rand.Text(), filepath.Join(filepath.Dir(binary), "api.token")
	if err := errors.Join(errAddr, os.WriteFile(tokenFile, []byte(token), 0o600)); err != nil {
		return 0, err
	}
	a := api{"http://" + addr + "/v1/check", token, `{"key": "client-%09d"}`, `"allowed": *true.*"remaining": *9`}
	err = withServe(ctx, binary, []string{"-api-listen", addr, "-api-token-file", tokenFile}, func() error {
		rate, err = a.rate(ctx, d)
		return err
	})
	return rate, err
}

// GubernatorAPI is [API] for the Gubernator at addr, which needs no token.
func GubernatorAPI(ctx context.Context, addr string, d time.Duration) (float64, error) {
	return api{
		url:     "http://" + addr + "/v1/GetRateLimits",
		body:    `{"requests": [{"name": "api", "unique_key": "client-%09d", "hits": 1, "limit": 1000000000, "duration": 60000}]}`,
		counted: `"UNDER_LIMIT".*"remaining": *"9`,
	}.rate(ctx, d)
}

// rate probes before the load and after it, since wrk sees a 200 for a refusal too.
func (a api) rate(ctx context.Context, d time.Duration) (float64, error) {
	if err := load.Until(ctx, pollEvery, patience, func() error { return a.probe(ctx) }); err != nil {
		return 0, err
	}
	path := filepath.Join(os.TempDir(), "api.lua")
	if err := os.WriteFile(path, fmt.Appendf(nil, script, a.token, a.body), 0o600); err != nil {
		return 0, err
	}
	rate, err := wrk(ctx, a.url, d, "-s", path)
	return rate, errors.Join(err, a.probe(ctx))
}

func (a api) probe(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url, strings.NewReader(fmt.Sprintf(a.body, 1)))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+a.token)
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	answer, err := io.ReadAll(res.Body)
	if err == nil && !regexp.MustCompile(a.counted).Match(answer) {
		return fmt.Errorf("a check was not admitted and counted: %s %s", res.Status, answer)
	}
	return err
}
