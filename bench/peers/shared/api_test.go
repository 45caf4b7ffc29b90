package shared

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/bench/peers/internal/child"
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

// BenchmarkAPI loads one node's HTTP API with wrk, from one thread with 32 connections. It probes
// before the load and after it, since wrk sees a 200 for a refusal too.
func BenchmarkAPI(b *testing.B) {
	start := map[string]func(*testing.B) api{"gossiplimit": ourAPI, "gubernator": gubernatorAPI}[chosen()]
	if start == nil {
		b.Skipf("%s has no HTTP API of its own", chosen())
	}
	a := start(b)
	load.Until(b, a.probe)
	out := run(b, "wrk", "-t1", "-c32", "-d3s", "-s", write(b, fmt.Sprintf(script, a.token, a.body)), a.url)
	found := regexp.MustCompile(`Requests/sec:\s+([\d.]+)`).FindStringSubmatch(out)
	if found == nil || regexp.MustCompile(`Non-2xx|Socket errors`).MatchString(out) {
		b.Fatalf("wrk saw requests fail:\n%s", out)
	}
	load.Must(b, a.probe())
	rate, err := strconv.ParseFloat(found[1], 64)
	load.Must(b, err)
	load.Report(b, map[string]float64{"checks/s": rate})
}

func ourAPI(b *testing.B) api {
	binary, token := filepath.Join(b.TempDir(), "gossiplimit"), rand.Text()+rand.Text()
	run(b, "go", "build", "-C", "../../..", "-o", binary, "./cmd/gossiplimit")
	addr, err := child.FreeAddr()
	load.Must(b, err)
	serve := exec.Command(binary, "serve", "-policy", write(b, "limits: [{name: api, rate: 1000000000/min}]"),
		"-admin", "127.0.0.1:0", "-gossip-bind", "127.0.0.1:0", "-api-listen", addr, "-api-token-file", write(b, token))
	serve.Env = []string{} // GOSSIPLIMIT_* could name an upstream or peers
	child.Run(b, serve, addr)
	return api{"http://" + addr + "/v1/check", token, `{"key": "client-%09d"}`, `"allowed": *true.*"remaining": *9`}
}

func gubernatorAPI(b *testing.B) api {
	d, err := spawnGubernator(0)
	load.Must(b, err)
	d.SetPeers(peerInfo([]string{d.Config().AdvertiseAddress}))
	return api{
		url:     "http://" + d.HTTPListener.Addr().String() + "/v1/GetRateLimits",
		body:    `{"requests": [{"name": "api", "unique_key": "client-%09d", "hits": 1, "limit": 1000000000, "duration": 60000}]}`,
		counted: `"UNDER_LIMIT".*"remaining": *"9`,
	}
}

func (a api) probe() error {
	req, err := http.NewRequest(http.MethodPost, a.url, strings.NewReader(fmt.Sprintf(a.body, 1)))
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

func run(b *testing.B, program string, args ...string) string {
	out, err := exec.CommandContext(b.Context(), program, args...).CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

// write returns the path of a new file with that text.
func write(b *testing.B, text string) string {
	path := filepath.Join(b.TempDir(), "file")
	load.Must(b, os.WriteFile(path, []byte(text), 0o600))
	return path
}
