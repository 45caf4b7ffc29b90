package recipes_test

import (
	"fmt"
	"net/http"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

type user struct {
	ID, Org string
	OrgRate policy.Rate
}

// signedIn stands for the application's authentication.
func signedIn(r *http.Request) user {
	u := user{ID: r.Header.Get("User"), Org: r.Header.Get("Org")}
	if u.Org == "acme" {
		u.OrgRate = policy.PerHour(150)
	}
	return u
}

// recipe
func limitTenants(n *node.Node, api http.Handler) http.Handler {
	return httplimit.Middleware(n, httplimit.WithRequest(func(r *http.Request, req *node.Request) {
		u := signedIn(r)
		req.Client = u.Org
		req.Attrs = map[string]string{"user": u.ID}
		req.Terms = map[string]policy.Terms{"org": {Rate: u.OrgRate}} // a zero rate keeps the policy's
	}))(api)
}

// end

func Example_tenants() {
	s := startService(node.Config{PolicyFile: "tenants.yaml"}, func(n *node.Node) http.Handler { return limitTenants(n, success) })
	defer s.stop()
	for _, org := range []string{"acme", "globex"} {
		for _, id := range []string{"ann", "bob", "cat"} {
			fmt.Println(org, id, s.count(70, "/", "Org", org, "User", id))
		}
	}
	// Output:
	// acme ann map[200:60 429:10]
	// acme bob map[200:60 429:10]
	// acme cat map[200:30 429:40]
	// globex ann map[200:60 429:10]
	// globex bob map[200:40 429:30]
	// globex cat map[429:70]
}
