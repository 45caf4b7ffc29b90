//go:build e2e && unix

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const (
	streamClients = 50
	estimate      = 100
	saveInterval  = 4 * time.Second
)

// streams is requests whose true cost is known only at their end, with a ledger of those costs.
type streams struct {
	t     *testing.T
	route sync.RWMutex // held for reading during each call
	nodes []*process

	mu     sync.Mutex
	ledger []entry
}

type entry struct {
	client string
	cost   int64
	at     time.Time
}

type stream struct{ client, receipt string }

func (s *streams) sendTo(nodes []*process) {
	s.route.Lock()
	defer s.route.Unlock()
	s.nodes = slices.Clone(nodes)
}

func (s *streams) call(path, body string) gjson.Result {
	s.route.RLock()
	defer s.route.RUnlock()
	a, err := send(s.t.Context(), "POST", s.nodes[rand.N(len(s.nodes))].API, path, adminToken, body)
	if err != nil || a.status != http.StatusOK {
		s.t.Errorf("%s: status %d, %s, %v", path, a.status, a.body, err)
	}
	return gjson.Parse(a.body)
}

func (s *streams) open() stream {
	client := fmt.Sprint("client-", rand.N(streamClients))
	return stream{client, s.call("/v1/check", fmt.Sprintf(`{"client": %q, "cost": %d}`, client, estimate)).Get("receipt").String()}
}

func (s *streams) finish(st stream, cost int64) {
	s.call("/v1/finish", fmt.Sprintf(`{"receipt": %q, "cost": %d}`, st.receipt, cost))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger = append(s.ledger, entry{st.client, cost, time.Now()})
}

// during runs streams that cost at least so much, and returns once they and the work have ended.
func (s *streams) during(leastCost int64, work func()) {
	done := make(chan struct{})
	var workers sync.WaitGroup
	defer workers.Wait()
	defer close(done)
	for range 16 {
		workers.Go(func() {
			for running := true; running && !s.t.Failed(); {
				st := s.open()
				select {
				case <-done:
					running = false
				case <-time.After(rand.N(300 * time.Millisecond)):
				}
				s.finish(st, leastCost+rand.Int64N(3*estimate))
			}
		})
	}
	work()
}

// billed returns each client's costs until a time.
func (s *streams) billed(until time.Time) map[string]int64 {
	sums := map[string]int64{}
	for _, e := range s.ledger {
		if !e.at.After(until) {
			sums[e.client] += e.cost
		}
	}
	return sums
}

// export runs the command, and returns each client's usage, the gaps and its exit status.
func export(t *testing.T, p *process) (used map[string]int64, gaps []gjson.Result, status int) {
	var clients strings.Builder
	for i := range streamClients {
		fmt.Fprintln(&clients, fmt.Sprint("client-", i))
	}
	cmd := exec.CommandContext(t.Context(), binary, "usage", "-admin", p.Admin, adminFlag(t), "-json", "-clients-file", "-")
	cmd.Stdin = strings.NewReader(clients.String())
	out, _ := cmd.Output() // its status is returned
	used = map[string]int64{}
	for _, row := range gjson.GetBytes(out, "usage").Array() {
		// The month may end during the test.
		used[row.Get("client").String()] = row.Get("used").Int() + row.Get("previous_used").Int()
	}
	return used, gjson.GetBytes(out, "incomplete").Array(), cmd.ProcessState.ExitCode()
}

func TestBudgetsInPostgreSQL(t *testing.T) {
	dsn := cmp.Or(os.Getenv("GOSSIPLIMIT_TEST_PGBOUNCER"), os.Getenv("GOSSIPLIMIT_TEST_POSTGRES"))
	if dsn == "" {
		t.Skip("GOSSIPLIMIT_TEST_POSTGRES is not set; .ci/postgres runs a command with it")
	}
	dir := t.TempDir()
	c := newCluster(t, "limits: [{name: spend, by: client, rate: 1000000000/month, algorithm: fixed-window}]",
		adminFlag(t), "-api-listen", "127.0.0.1:0", "-api-token-file", writeFile(t, dir, "token", adminToken),
		"-state-dir", "", "-state-dsn-file", writeFile(t, dir, "dsn", dsn), "-snapshot-interval", saveInterval.String())
	s, nodes := &streams{t: t}, c.start(6)
	s.sendTo(nodes)
	s.during(0, func() {
		for i, replaced := range slices.Clone(nodes) {
			time.Sleep(time.Second) // of traffic
			nodes[i] = c.join(nodes)
			s.sendTo(nodes)
			terminate(t, replaced)
		}
	})
	var inFlight []stream
	for range 100 {
		inFlight = append(inFlight, s.open())
	}
	terminate(t, nodes...)

	nodes = c.start(2)
	s.sendTo(nodes)
	for _, st := range inFlight {
		s.finish(st, rand.Int64N(3*estimate))
	}
	for _, p := range nodes {
		await(t, "the export at "+p.Gossip, fmt.Sprint(s.billed(time.Now()), 0, 0), func() string {
			used, gaps, status := export(t, p)
			return fmt.Sprint(used, len(gaps), status)
		})
	}
	t.Logf("the export equals the ledger of %d streams", len(s.ledger))

	// No cost is now below its estimate, so what is saved of a stream is no more than its cost.
	s.during(estimate, func() { time.Sleep(2*saveInterval + rand.N(saveInterval)) })
	killed := time.Now()
	for _, p := range nodes {
		p.kill()
	}
	for _, p := range c.start(2) {
		used, gaps, status := export(t, p)
		if len(gaps) != 1 || status != 1 {
			t.Fatalf("after the kill, the export has the gaps %v and exits %d", gaps, status)
		}
		from := gaps[0].Get("from").Time()
		if killed.Sub(from) > saveInterval+time.Second || gaps[0].Get("to").Time().Before(killed) {
			t.Errorf("the nodes were killed at %v, and the gap is %v", killed, gaps[0])
		}
		least, most := s.billed(killed.Add(-saveInterval-time.Second)), s.billed(killed)
		for client := range most {
			wantBetween(t, "the usage of "+client, int(used[client]), int(least[client]), int(most[client]))
		}
		t.Logf("the gap begins %v before the kill", killed.Sub(from).Round(time.Millisecond))
	}
}
