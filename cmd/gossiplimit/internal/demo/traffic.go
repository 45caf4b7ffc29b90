package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// floodFactor is how many times its limit the flood sends.
const floodFactor = 9

// The clients, in the order of the table.
const (
	steady = iota
	burst
	flood
	clients
)

func clientName(client int) string { return [clients]string{"steady", "burst", "flood"}[client] }

func (o options) requests(client int) int {
	return [clients]int{steady: o.limit, burst: o.limit, flood: floodFactor * o.limit}[client]
}

// tally is what came of one client's requests.
type tally struct {
	allowed int
	checks  []time.Duration // one for each request, sorted
}

type answer struct {
	allowed bool
	check   time.Duration
}

// sendTraffic keeps the steady client going while the other two strike in turn.
func sendTraffic(ctx context.Context, c *cluster, opts options, step func(string)) ([clients]tally, error) {
	var (
		mu      sync.Mutex
		tallies [clients]tally
	)
	group, ctx := errgroup.WithContext(ctx)
	send := func(client, instance int, after <-chan struct{}) {
		group.Go(func() error {
			<-after
			a, err := c.get(ctx, c.urls[instance%len(c.urls)], clientName(client))
			mu.Lock()
			defer mu.Unlock()
			t := &tallies[client]
			t.checks = append(t.checks, a.check)
			if a.allowed {
				t.allowed++
			}
			return err
		})
	}
	// volley sends n requests at once, to the instances from first in steps of stride.
	volley := func(client, n, first, stride int) {
		gate := make(chan struct{})
		for i := range n {
			send(client, first+i*stride, gate)
		}
		close(gate)
	}

	group.Go(func() error {
		n, start := opts.requests(steady), time.Now()
		for i := range n {
			volley(steady, 1, i, 0)
			if err := sleep(ctx, time.Until(start.Add(opts.steadyFor*time.Duration(i+1)/time.Duration(n)))); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		for _, strike := range []struct{ client, stride int }{{burst, 0}, {flood, 1}} {
			if err := sleep(ctx, opts.steadyFor/3); err != nil {
				return err
			}
			step(clientName(strike.client) + ",")
			volley(strike.client, opts.requests(strike.client), 0, strike.stride)
		}
		return nil
	})
	err := group.Wait()
	for i := range tallies {
		slices.Sort(tallies[i].checks)
	}
	return tallies, err
}

// get fails on any answer but an admission or a refusal.
func (c *cluster) get(ctx context.Context, url, token string) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer{}, err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return answer{}, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusTooManyRequests {
		return answer{}, fmt.Errorf("an instance answered %s", resp.Status)
	}
	nanos, err := strconv.ParseInt(resp.Header.Get(checkTimeHeader), 10, 64)
	if err != nil {
		return answer{}, fmt.Errorf("an instance did not time its check: %w", err)
	}
	return answer{allowed: resp.StatusCode == http.StatusOK, check: time.Duration(nanos)}, nil
}
