package recipes_test

import (
	"fmt"
	"net/http"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

type customer struct {
	ID         string
	Subscribed time.Time
}

// customerOf gives a billing day that is far from today, so that no month ends during a run.
func customerOf(*http.Request) customer { return customer{"acme", time.Now().AddDate(0, 0, -14)} }

func generate(http.ResponseWriter, *http.Request) (tokens int64) { return 2000 }

var warnings = make(chan string, 16)

func warn(client string, percent int) { warnings <- fmt.Sprint(client, " has used ", percent, "%") }

var database node.State // the example's nodes keep nothing

var budgetConfig = node.Config{
	PolicyFile: "budget.yaml",
	State:      database, // from sqlstate.New(db), so that a month outlives a stop of every node
	OnNotice:   func(n node.Notice) { warn(n.Client, n.Percent) },
}

func limitModels(n *node.Node) http.Handler {
	describe := httplimit.WithRequest(func(r *http.Request, req *node.Request) {
		c := customerOf(r)
		req.Client = c.ID
		req.Attrs = map[string]string{"model": r.URL.Query().Get("model")}
		req.Terms = map[string]policy.Terms{"spend": {Anchor: policy.AnchorOn(c.Subscribed)}}
	})
	return httplimit.Middleware(n, describe)(http.HandlerFunc(complete))
}

func complete(w http.ResponseWriter, r *http.Request) {
	used := generate(w, r)
	httplimit.SetCost(r.Context(), node.Cost{Limit: "tokens", Units: used})
	httplimit.SetCost(r.Context(), node.Cost{Limit: "spend", Units: used})
}

func Example_budget() {
	s := startService(budgetConfig, limitModels)
	defer s.stop()
	for _, model := range []string{"a", "b", "c", "d", "e"} {
		fmt.Println(model, s.count(55, "/?model="+model))
	}
	awaitWarning(s)
	fmt.Println("f", s.count(15, "/?model=f"))
	awaitWarning(s)
	s.pause()
	fmt.Println(len(warnings), "more")
	// Output:
	// a map[200:49 429:6]
	// b map[200:49 429:6]
	// c map[200:49 429:6]
	// d map[200:49 429:6]
	// e map[200:49 429:6]
	// acme has used 80%
	// f map[200:4 429:11]
	// acme has used 100%
	// 0 more
}

func awaitWarning(s *service) {
	for range 30 {
		s.pause()
		if len(warnings) > 0 {
			fmt.Println(<-warnings)
			return
		}
	}
}
