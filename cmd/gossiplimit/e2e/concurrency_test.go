//go:build e2e && unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const slots = 8

func startQuickUpstream(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(server.Close)
	return server.URL
}

// slowUpstream keeps every request until release.
type slowUpstream struct {
	t    *testing.T
	url  string
	mu   sync.Mutex
	gate chan struct{}
	held int
}

func startSlowUpstream(t *testing.T) *slowUpstream {
	u := &slowUpstream{t: t, gate: make(chan struct{})}
	server := httptest.NewServer(u)
	t.Cleanup(server.Close)
	u.url = server.URL
	return u
}

func (u *slowUpstream) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	u.mu.Lock()
	u.held++
	gate := u.gate
	u.mu.Unlock()
	select {
	case <-gate:
	case <-r.Context().Done():
	}
	u.mu.Lock()
	u.held--
	u.mu.Unlock()
}

func (u *slowUpstream) inFlight() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.held
}

func (u *slowUpstream) release() {
	u.mu.Lock()
	defer u.mu.Unlock()
	close(u.gate)
	u.gate = make(chan struct{})
}

// fill sends requests at once, and waits until each has been refused or has arrived.
// None ends before release, so the number in flight is also the peak.
func (u *slowUpstream) fill(proxies []*process, requests int) (arrived int, statuses <-chan int) {
	u.t.Helper()
	before := u.inFlight()
	statuses = atOnce(u.t, proxies, "/", "alice", requests)
	await(u.t, "requests refused or at the upstream", requests, func() int {
		arrived = u.inFlight() - before
		return arrived + len(statuses)
	})
	for range requests - arrived {
		if status := <-statuses; status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
			u.t.Errorf("a request was turned away with status %d", status)
		}
	}
	return arrived, statuses
}

// peak sends requests at once, lets them finish, and returns how many the upstream saw.
func (u *slowUpstream) peak(proxies []*process, requests int) int {
	u.t.Helper()
	arrived, statuses := u.fill(proxies, requests)
	u.release()
	for range arrived {
		if status := <-statuses; status != http.StatusOK {
			u.t.Errorf("an admitted request ended with status %d", status)
		}
	}
	return arrived
}

// awaitFree waits until every proxy can take all the slots.
func (u *slowUpstream) awaitFree(proxies []*process) {
	u.t.Helper()
	for _, p := range proxies {
		await(u.t, "slots that "+p.Gossip+" can take", slots, func() int { return u.peak([]*process{p}, slots) })
	}
}

func TestConcurrencyAcrossFiveProxies(t *testing.T) {
	for strict, most := range map[bool]int{false: 12, true: slots} {
		t.Run(fmt.Sprint("strict=", strict), func(t *testing.T) {
			u := startSlowUpstream(t)
			policy := fmt.Sprintf("limits: [{name: inflight, by: token, concurrency: %d, strict: %v}]", slots, strict)
			proxies := newCluster(t, policy, "-upstream", u.url).start(5)
			for range 3 {
				wantBetween(t, "at the upstream, of 100 at once", u.peak(proxies, 100), 1, most)
				u.awaitFree(proxies)
			}

			holder, others := proxies[:1], proxies[1:]
			await(t, "slots that one proxy holds", slots, func() int {
				u.fill(holder, slots-u.inFlight())
				return u.inFlight()
			})
			if arrived, _ := u.fill(others, len(others)); slots+arrived > most {
				t.Fatalf("%d more arrived while all slots were held", arrived)
			}
			holder[0].kill()
			killed := time.Now()
			u.release()
			await(t, "requests at the upstream", 0, u.inFlight)
			u.awaitFree(others)
			// The lease is 6 s.
			wantBetween(t, "ms until all slots were free after kill -9", int(since(killed).Milliseconds()), 0, 10_000)
		})
	}
}

func TestOneAtATimeIsWithinOneSlot(t *testing.T) {
	const policy = "limits: [{name: inflight, by: token, concurrency: 1}]"
	t.Run("loopback", func(t *testing.T) {
		wantNoSerialClientRefused(t, newCluster(t, policy, "-upstream", startQuickUpstream(t)).start(5), 80)
	})
	t.Run("relays", func(t *testing.T) {
		c := newCluster(t, policy, "-upstream", startQuickUpstream(t))
		wantNoSerialClientRefused(t, c.startBehindRelays(5, 1500*time.Microsecond), 20)
	})
}

// Each request goes to another proxy than the last, which has only just freed the slot.
func wantNoSerialClientRefused(t *testing.T, proxies []*process, clients int) {
	const each = 150
	var refused atomic.Int64
	var wg sync.WaitGroup
	for client := range clients {
		wg.Go(func() {
			for i := range each {
				refused.Add(int64(1 - proxies[(client+i)%len(proxies)].spend("any", fmt.Sprint("client", client), 1)))
			}
		})
	}
	wg.Wait()
	wantBetween(t, fmt.Sprint("refused of ", clients*each), int(refused.Load()), 0, 0)
	logWaits(t, proxies)
}
