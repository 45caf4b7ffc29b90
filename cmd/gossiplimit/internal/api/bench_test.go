package api

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// bare is the least that a JSON server does: it decodes a body, and encodes an answer.
func bare(w http.ResponseWriter, r *http.Request) {
	var body checkBody
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(checkAnswer{Allowed: true, Reason: "allowed"})
}

// caller returns a function that makes one call over a connection that it keeps.
func caller(b *testing.B, h http.Handler, body string) func() {
	server := httptest.NewServer(h)
	b.Cleanup(server.Close)
	conn := must(net.Dial("tcp", server.Listener.Addr().String()))
	b.Cleanup(func() { conn.Close() })
	text := fmt.Appendf(nil, "POST /v1/check HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", token, len(body), body)
	answers := bufio.NewReader(conn)
	return func() {
		must(conn.Write(text))
		res, err := http.ReadResponse(answers, nil)
		if err != nil || res.StatusCode != http.StatusOK {
			b.Fatal(res, err)
		}
		must(io.Copy(io.Discard, res.Body))
		res.Body.Close()
	}
}

// BenchmarkCheck calls the API and a bare server in turn, so that both meet the same load
// on the machine. It reports the API's calls a second as a share of the bare server's.
func BenchmarkCheck(b *testing.B) {
	for name, body := range map[string]string{
		"plain": `{"client": "acme"}`,
		"terms": `{"client": "acme", "attrs": {"model": "large"}, "cost": 4000, "terms": {"api": {"rate": "5000000000000/min"}}}`,
	} {
		b.Run(name, func(b *testing.B) {
			n := must(node.Start(b.Context(), node.Config{
				Policy:     must(policy.Parse([]byte("limits: [{name: api, rate: 1000000000000/min}]"))),
				GossipBind: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
			}))
			defer n.Close()
			calls := [...]func(){caller(b, must(Handler(n, tokenFile(b))), body), caller(b, http.HandlerFunc(bare), body)}
			var took [len(calls)]time.Duration
			for b.Loop() {
				for i, call := range calls {
					began := time.Now()
					for range 100 {
						call()
					}
					took[i] += time.Since(began)
				}
			}
			b.ReportMetric(float64(100*b.N)/took[0].Seconds(), "checks/s")
			b.ReportMetric(float64(took[1])/float64(took[0]), "of-bare")
		})
	}
}
