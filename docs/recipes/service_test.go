package recipes_test

import (
	"net/http"
	"net/http/httptest"

	"github.com/gossiplimit/gossiplimit/node"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var success = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

// service is a handler on each of three nodes, which take requests in turn.
type service struct {
	handlers    []http.Handler
	sent        int
	pause, stop func()
}

func startService(cfg node.Config, handler func(*node.Node) http.Handler) *service {
	nodes, pause, stop := startNodes(cfg)
	s := &service{pause: pause, stop: stop}
	for _, n := range nodes {
		s.handlers = append(s.handlers, handler(n))
	}
	return s
}

// post takes headers as names and values in turn.
func (s *service) post(target string, headers ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, target, nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	s.sent++
	s.handlers[s.sent%len(s.handlers)].ServeHTTP(w, r)
	return w
}

// count sends requests one at a time, and returns how many got each status.
func (s *service) count(requests int, target string, headers ...string) map[int]int {
	counts := map[int]int{}
	for range requests {
		counts[s.post(target, headers...).Code]++
	}
	return counts
}
