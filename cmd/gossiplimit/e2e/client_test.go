//go:build e2e && unix

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// The windows slide, so none rolls over during a test. A request for a path that
// ends in /usage costs nothing, and reads what is left.
const ratePolicy = `
limits:
  - name: api
    match: {path: /api/}
    by: token
    rate: 100/min
    costs: [{match: {path: /api/usage}, cost: 0}]
  - name: daily
    match: {path: /daily/}
    by: token
    rate: 100/day
    costs: [{match: {path: /daily/usage}, cost: 0}]
  - name: bulk
    match: {path: /bulk/}
    by: token
    rate: 1000000000/month
    costs: [{match: {path: /bulk/usage}, cost: 0}]
`

type answer struct {
	status int
	header http.Header
	body   string
}

var client = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

func fetch(ctx context.Context, addr, path, token string) (answer, error) {
	return send(ctx, http.MethodGet, addr, path, token, "")
}

func send(ctx context.Context, method, addr, path, token, content string) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+addr+path, strings.NewReader(content))
	if err != nil {
		return answer{}, err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	res, err := client.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return answer{res.StatusCode, res.Header, string(body)}, err
}

func get(t *testing.T, addr, path, token string) answer {
	t.Helper()
	a, err := fetch(t.Context(), addr, path, token)
	must(t, err)
	return a
}

// spend sends requests one after another, and returns how many passed. Any answer
// but 200 or 429 is a failed check.
func (p *process) spend(limit, token string, requests int) (passed int) {
	p.t.Helper()
	for range requests {
		switch a, err := fetch(context.Background(), p.Listen, "/"+limit+"/x", token); {
		case err != nil || a.status != http.StatusOK && a.status != http.StatusTooManyRequests:
			p.t.Errorf("a check failed at %s: status %d, %v", p.Listen, a.status, err)
		case a.status == http.StatusOK:
			passed++
		}
	}
	return passed
}

func (p *process) used(limit, token string) int {
	p.t.Helper()
	header := get(p.t, p.Listen, "/"+limit+"/usage", token).header
	amount, err := strconv.Atoi(header.Get("X-RateLimit-Limit"))
	must(p.t, err)
	remaining, err := strconv.Atoi(header.Get("X-RateLimit-Remaining"))
	must(p.t, err)
	return amount - remaining
}

func awaitUsed(t *testing.T, nodes []*process, limit, token string, want int) {
	t.Helper()
	for _, p := range nodes {
		await(t, fmt.Sprintf("%s's usage of %s at %s", token, limit, p.Gossip), want, func() int { return p.used(limit, token) })
	}
}

// atOnce opens a connection for each request, round-robin, and then writes them all.
// The channel gives each status as it comes, or 0 for none.
func atOnce(t *testing.T, nodes []*process, path, token string, requests int) <-chan int {
	t.Helper()
	conns, statuses := make([]net.Conn, requests), make(chan int, requests)
	for i := range conns {
		conn, err := net.DialTimeout("tcp", nodes[i%len(nodes)].Listen, patience)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(patience)))
		conns[i] = conn
	}
	request := fmt.Sprintf("GET %s HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\n\r\n", path, token)
	for _, conn := range conns {
		_, err := io.WriteString(conn, request)
		must(t, err)
	}
	for _, conn := range conns {
		go func() {
			defer conn.Close()
			status := 0
			if res, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
				status = res.StatusCode
				res.Body.Close()
			}
			statuses <- status
		}()
	}
	return statuses
}

// burst returns how many of the requests, sent at once, passed.
func burst(t *testing.T, nodes []*process, limit, token string, requests int) (passed int) {
	t.Helper()
	statuses := atOnce(t, nodes, "/"+limit+"/", token, requests)
	for range requests {
		switch status := <-statuses; status {
		case http.StatusOK:
			passed++
		case http.StatusTooManyRequests:
		default:
			t.Errorf("a check failed with status %d", status)
		}
	}
	return passed
}

// load is a client within its limit, behind a load balancer. It has the token "steady".
type load struct {
	mu     sync.RWMutex // held for reading during each request
	nodes  []*process
	passed atomic.Int64
	done   atomic.Bool
	wg     sync.WaitGroup
}

func startLoad(t *testing.T, nodes []*process) *load {
	l := new(load)
	l.sendTo(nodes)
	for worker := range 4 {
		l.wg.Go(func() {
			for i := worker; !l.done.Load() && !t.Failed(); i++ {
				l.mu.RLock()
				if l.nodes[i%len(l.nodes)].spend("bulk", "steady", 1) == 1 {
					l.passed.Add(1)
				} else {
					t.Error("a client within its limit was not served")
				}
				l.mu.RUnlock()
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	t.Cleanup(func() { l.stop() })
	return l
}

// sendTo returns once no request is in flight to any other node.
func (l *load) sendTo(nodes []*process) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nodes = append([]*process(nil), nodes...)
}

func (l *load) awaitMore(t *testing.T, requests int64) {
	t.Helper()
	want := l.passed.Load() + requests
	await(t, "the load goes on", true, func() bool { return l.passed.Load() >= want || t.Failed() })
}

func (l *load) stop() (passed int) {
	l.done.Store(true)
	l.wg.Wait()
	return int(l.passed.Load())
}
