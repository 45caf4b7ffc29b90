package nodetest_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
)

func Example() {
	c, err := nodetest.Start(nodetest.Config{Policy: "limits: [{name: api, rate: 100/min, algorithm: sliding-log}]"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	handler := httplimit.Middleware(c.Node(0))(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for i := 1; i <= 102; i++ {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
		if w.Code != http.StatusOK || i > 101 {
			fmt.Print("request ", i, ": ", w.Code, ". ")
			c.Advance(time.Minute)
		}
	}
	// Output: request 101: 429. request 102: 200.
}
