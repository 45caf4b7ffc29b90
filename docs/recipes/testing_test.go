package recipes_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
)

func TestABanEnds(t *testing.T) {
	c := nodetest.New(t, nodetest.Config{Node: node.Config{PolicyFile: "logins.yaml"}})
	handler := limitLogins(c.Node(0))
	guess := func(want int) {
		t.Helper()
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("POST", "/login?user=ann", nil))
		if w.Code != want {
			t.Fatalf("status %d, want %d", w.Code, want)
		}
	}
	for range 5 {
		guess(http.StatusUnauthorized)
	}
	guess(http.StatusTooManyRequests)
	c.Advance(10 * time.Minute)
	guess(http.StatusUnauthorized)
}
