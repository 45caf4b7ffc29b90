//go:build e2e && unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"
)

func TestNoticesOutlastAnOutageAndARollingReplace(t *testing.T) {
	t.Parallel()
	const (
		clients = 50
		outage  = time.Minute
		secret  = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	)
	verifier, err := standard.NewWebhook(secret)
	must(t, err)
	var mu sync.Mutex
	var upAt time.Time
	posts, subjects := map[string]int{}, map[string]bool{}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if upAt.IsZero() || time.Now().Before(upAt) {
			panic(http.ErrAbortHandler)
		}
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil {
			t.Errorf("%v: %s", err, body)
		}
		posts[r.Header.Get("Webhook-Id")]++
		subjects[gjson.GetBytes(body, "data.subject").String()] = true
	}))
	t.Cleanup(receiver.Close)

	c := newCluster(t, "limits: [{name: spend, by: token, rate: 5/day, notify_at: [80%]}]",
		"-notify-url", receiver.URL, "-notify-secret-file", writeFile(t, t.TempDir(), "secret", secret))
	nodes := c.start(3)
	for i := range clients {
		nodes[i%len(nodes)].spend("spend", fmt.Sprint("token-", i), 4)
	}
	crossed := time.Now()
	for i, old := range nodes {
		nodes[i] = c.join(nodes)
		terminate(t, old)
	}
	mu.Lock()
	upAt = crossed.Add(max(outage, time.Since(crossed)))
	mu.Unlock()

	time.Sleep(time.Until(upAt))
	await(t, "the notices that have arrived", clients, func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(subjects)
	})
	mu.Lock()
	defer mu.Unlock()
	if len(posts) != clients {
		t.Errorf("%d notices have %d IDs", clients, len(posts))
	}
	t.Logf("%d of %d arrived, the last %v after the outage", len(subjects), clients, time.Since(upAt))
}
