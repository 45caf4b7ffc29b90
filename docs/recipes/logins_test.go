package recipes_test

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

func login(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Password") != "right" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func limitLogins(n *node.Node) http.Handler {
	byAccount := httplimit.WithRequest(func(r *http.Request, req *node.Request) {
		// Spell the name as the login does, or each spelling gets its own guesses.
		req.Attrs = map[string]string{"account": strings.ToLower(strings.TrimSpace(r.FormValue("user")))}
	})
	mux := http.NewServeMux()
	mux.Handle("POST /login", httplimit.Named(n, "login", byAccount)(http.HandlerFunc(login)))
	return httplimit.Middleware(n)(mux)
}

func Example_logins() {
	s := startService(node.Config{PolicyFile: "logins.yaml"}, limitLogins)
	defer s.stop()
	fmt.Println("slips:", s.count(4, "/login?user=ann"))
	fmt.Println("success:", s.count(1, "/login?user=ann", "Password", "right"))
	s.pause()
	fmt.Println("guesses:", s.count(5, "/login?user=Ann"))
	refusal := s.post("/login?user=ANN")
	fmt.Println("one more:", refusal.Code, refusal.Header().Get("Retry-After"))
	fmt.Println("banned:", s.count(6, "/login?user=ann", "Password", "right"))
	fmt.Println("another:", s.count(10, "/login?user=bob", "Password", "right"))
	// Output:
	// slips: map[401:4]
	// success: map[204:1]
	// guesses: map[401:5]
	// one more: 429 600
	// banned: map[429:6]
	// another: map[204:10]
}
