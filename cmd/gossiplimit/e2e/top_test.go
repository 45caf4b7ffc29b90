//go:build e2e && unix

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const topToken = "top-secret"

// checkAs sends one named client's check to the HTTP API.
func (p *process) checkAs(name string, cost int) {
	a, err := send(p.t.Context(), http.MethodPost, p.API, "/v1/check", topToken, fmt.Sprintf(`{"client": %q, "cost": %d}`, name, cost))
	if err != nil || !gjson.Get(a.body, "allowed").Bool() {
		p.t.Errorf("%s: got %s, %v", name, a.body, err)
	}
}

// timeChecks returns how long checks take at a node while some work is done, shortest first.
func (p *process) timeChecks(work func()) (took []time.Duration) {
	done := make(chan struct{})
	var checker sync.WaitGroup
	checker.Go(func() {
		for i := 0; ; i++ {
			began := time.Now()
			p.checkAs(fmt.Sprint("probe", i), 1)
			took = append(took, time.Since(began))
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})
	work()
	close(done)
	checker.Wait()
	slices.Sort(took)
	return took
}

func TestTopOfAHundredThousandClientsOnTwentyNodes(t *testing.T) {
	const clients, heavy = 100_000, 20
	admin := adminFlag(t)
	nodes := newCluster(t, "limits: [{name: spend, rate: 100000000/day}]", admin,
		"-listen", "", "-api-listen", "127.0.0.1:0", "-api-token-file", writeFile(t, t.TempDir(), "token", topToken)).start(20)

	// A heavy client comes twice, to two nodes, and its rank is in neither half alone.
	var want []string
	var senders sync.WaitGroup
	for i, p := range nodes {
		want = append(want, fmt.Sprint("heavy", i, " ", 1100-i))
		p.checkAs(fmt.Sprint("heavy", i), 300+10*i)
		senders.Go(func() {
			for c := heavy + i; c < clients && !t.Failed(); c += len(nodes) {
				p.checkAs(fmt.Sprint("light", c), 1+c%1000)
			}
			nodes[(i+7)%len(nodes)].checkAs(fmt.Sprint("heavy", i), 800-11*i)
		})
	}
	senders.Wait()

	asked := nodes[3]
	var took time.Duration
	top := func() string {
		began := time.Now()
		out, err := exec.CommandContext(t.Context(), binary, "top", "-admin", asked.Admin, admin, "-json").Output()
		if took = time.Since(began); err != nil {
			t.Errorf("top: %v", err)
		}
		var got []string
		for _, row := range gjson.GetBytes(out, "usage").Array() {
			got = append(got, row.Get("client").String()+" "+row.Get("used").String())
		}
		return fmt.Sprint(got)
	}
	await(t, "the heaviest", fmt.Sprint(want), top) // the last counts may be on their way
	wantBetween(t, "keys", asked.metric("keys"), clients, clients)

	var tops, idle, busy []time.Duration
	for range 10 {
		busy = append(busy, asked.timeChecks(func() { top() })...)
		idle = append(idle, asked.timeChecks(func() { time.Sleep(took) })...)
		tops = append(tops, took)
	}
	for _, c := range []struct {
		what string
		took []time.Duration
	}{{"top", tops}, {"checks during top", busy}, {"checks without it", idle}} {
		slices.Sort(c.took)
		n := len(c.took)
		t.Logf("%s, %d times: median %v, p99 %v, longest %v", c.what, n, c.took[n/2], c.took[n*99/100], c.took[n-1])
	}
	if median := tops[len(tops)/2]; median > 2*time.Second {
		t.Errorf("top took %v", median)
	}
}
