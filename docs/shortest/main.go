// Shortest is the shortest HTTP server with a limit: 100 requests a minute for each client.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func main() {
	n, err := node.Start(context.Background(), node.Config{Local: true})
	if err != nil {
		log.Fatal(err)
	}
	defer n.Close()

	limit := httplimit.Limit(n, "api", policy.PerMinute(100))
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	log.Print(http.ListenAndServe(cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:8080"), limit(hello)))
}
