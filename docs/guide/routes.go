package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func routes(n *node.Node, plans policy.Source) http.Handler {
	budget := httplimit.Named(n, "words")
	guesses := httplimit.Named(n, "login", httplimit.WithRequest(giveAccount))

	mux := http.NewServeMux()
	mux.Handle("POST /login", guesses(http.HandlerFunc(login)))
	mux.Handle("POST /generate", authenticate(plans, budget(http.HandlerFunc(generate))))
	mux.Handle("GET /me/limits", authenticate(plans, myLimits(n)))
	return httplimit.Middleware(n)(mux)
}

func tokenOf(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// authenticate stands in for your own.
func authenticate(plans policy.Source, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, found, err := plans.Lookup(r.Context(), policy.DigestToken(tokenOf(r))); {
		case found:
			next.ServeHTTP(w, r)
		case err != nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

func giveAccount(r *http.Request, req *node.Request) {
	// Spell the name as the login does, or each spelling gets its own guesses.
	req.Attrs = map[string]string{"account": strings.ToLower(strings.TrimSpace(r.FormValue("user")))}
}

// login stands in for your own.
func login(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("password") != "demo" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func generate(w http.ResponseWriter, r *http.Request) {
	var sent int64
	defer func() { httplimit.SetCost(r.Context(), node.Cost{Limit: "words", Units: sent}) }()

	for word := range strings.FieldsSeq(r.FormValue("prompt")) { // your model's stream
		if sent == 1000 || r.Context().Err() != nil {
			return
		}
		fmt.Fprintln(w, word)
		sent++
		_ = http.NewResponseController(w).Flush()
	}
}

type limit struct {
	Name      string    `json:"name"`
	Rate      string    `json:"rate,omitempty"`
	Used      int64     `json:"used"`
	Remaining *int64    `json:"remaining"` // null if unlimited
	Renews    time.Time `json:"renews,omitzero"`
}

func myLimits(n *node.Node) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		usage, err := n.Usage(r.Context(), "", node.Subject{Token: tokenOf(r)})
		if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		var limits []limit
		for _, u := range usage {
			if u.Hidden {
				continue
			}
			l := limit{Name: u.Name, Used: u.Used, Renews: u.End}
			if u.Limit != node.Unlimited {
				l.Rate, l.Remaining = u.Terms.Rate.String(), &u.Remaining
			}
			limits = append(limits, l)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(limits)
	}
}
