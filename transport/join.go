package transport

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxAttempts caps the joins in flight. Lost members and a name's records
	// come in random order, so every address gets its turn.
	maxAttempts   = 128
	lookupTimeout = 5 * time.Second
	// Rounds are quick at first, for a cluster whose nodes start together,
	// and after each arrival, when gossip is most likely to have missed someone.
	startRounds  = 30
	settleRounds = 3
)

// joiner finds the cluster and mends partitions, which memberlist never does
// alone once the other side is declared dead.
type joiner struct {
	set   settings
	t     *Transport
	own   []netip.Addr // the host's addresses, if all of them are bound
	tried chan struct{}
	once  sync.Once
	wg    sync.WaitGroup

	// unsettled is set by a round that found a seed outside the cluster.
	unsettled atomic.Bool
	lastError atomic.Pointer[error]

	mu       sync.Mutex
	lookups  map[hostPort]bool
	attempts map[netip.AddrPort]bool
	// aliases are seeds that answered for a member with another address, as a load balancer does.
	aliases map[netip.AddrPort]time.Time
}

func newJoiner(set settings, t *Transport) *joiner {
	j := &joiner{
		set: set, t: t, tried: make(chan struct{}),
		lookups:  make(map[hostPort]bool),
		attempts: make(map[netip.AddrPort]bool),
		aliases:  make(map[netip.AddrPort]time.Time),
	}
	if set.bind.Addr().IsUnspecified() {
		addrs, _ := net.InterfaceAddrs() // without them the node joins itself, which is harmless
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				j.own = append(j.own, prefix.Addr())
			}
		}
	}
	return j
}

func (j *joiner) run(ctx context.Context) {
	defer j.wg.Wait()
	j.wg.Go(func() {
		j.trySeeds(ctx)
		if err := j.lastError.Load(); err != nil && j.alone() {
			j.t.log.warn("no seed in -gossip-join could be joined; starting alone and still trying", "error", *err)
		}
		j.markTried()
	})
	quick, settle, lastSeeds := startRounds, 0, time.Now()
	timer := time.NewTimer(j.set.timing.hurry)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.t.roster.changed:
			if quick == 0 && settle == 0 {
				timer.Reset(j.set.timing.hurry)
			}
			settle = settleRounds
			continue
		case <-timer.C:
		}
		if j.t.closed.Load() {
			return
		}
		lost := j.t.roster.missing()
		if j.unsettled.Swap(false) || quick > 0 || len(lost) > 0 || j.alone() || time.Since(lastSeeds) >= j.set.timing.idle {
			lastSeeds = time.Now()
			j.wg.Go(func() { j.trySeeds(ctx) })
		}
		for _, addr := range lost {
			j.wg.Go(func() { j.attempt(addr) })
		}
		if peers := slices.Collect(maps.Values(j.t.roster.peers())); settle > 0 && len(peers) > 0 {
			j.wg.Go(func() { j.attempt(peers[rand.N(len(peers))].addr) })
		}
		quick, settle = max(0, quick-1), max(0, settle-1)
		if quick > 0 || settle > 0 {
			timer.Reset(j.set.timing.hurry)
		} else {
			timer.Reset(j.set.timing.retry)
		}
	}
}

func (j *joiner) alone() bool { return len(j.t.roster.peers()) == 0 }

func (j *joiner) markTried() { j.once.Do(func() { close(j.tried) }) }

// trySeeds tries, in parallel, every seed that is not a member, and waits for them.
func (j *joiner) trySeeds(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, seed := range j.set.seeds {
		wg.Go(func() {
			for _, addr := range j.resolve(ctx, seed) {
				if j.wanted(addr) {
					wg.Go(func() { j.trySeed(addr) })
				}
			}
		})
	}
}

func (j *joiner) trySeed(addr netip.AddrPort) {
	if !j.attempt(addr) || j.alone() {
		j.unsettled.Store(true)
		return
	}
	j.markTried()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.t.roster.at(addr) == nil && len(j.aliases) < maxSeeds {
		j.aliases[addr] = time.Now()
	}
}

func (j *joiner) resolve(ctx context.Context, seed hostPort) []netip.AddrPort {
	if !claim(&j.mu, j.lookups, seed, maxSeeds) {
		return nil
	}
	defer release(&j.mu, j.lookups, seed)
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addrs, err := j.set.resolveAll(ctx, seed)
	addrs = slices.DeleteFunc(addrs, func(a netip.AddrPort) bool { return j.set.outOfReach(a.Addr()) })
	if err == nil && len(addrs) == 0 {
		err = errOutOfReach
	}
	if err != nil {
		j.unsettled.Store(true)
		j.fail(seed.String(), err)
	}
	rand.Shuffle(len(addrs), func(a, b int) { addrs[a], addrs[b] = addrs[b], addrs[a] })
	return addrs[:min(len(addrs), maxAttempts)]
}

func (j *joiner) wanted(addr netip.AddrPort) bool {
	s := j.t.sockets
	self := addr == s.advertise || addr == s.bound || addr.Port() == s.bound.Port() && slices.Contains(j.own, addr.Addr())
	if self || j.t.roster.at(addr) != nil {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.aliases, func(_ netip.AddrPort, at time.Time) bool { return time.Since(at) >= j.set.timing.idle })
	_, alias := j.aliases[addr]
	return !alias || j.alone()
}

// attempt exchanges member lists with addr. Closing the sockets cuts it short.
func (j *joiner) attempt(addr netip.AddrPort) bool {
	if !claim(&j.mu, j.attempts, addr, maxAttempts) {
		return false
	}
	defer release(&j.mu, j.attempts, addr)
	_, err := j.t.list.Join([]string{addr.String()})
	if err == nil {
		return true
	}
	// Join returns a list of one error, whose own text spans several lines.
	if inner := errors.Unwrap(err); inner != nil {
		err = inner
	}
	if cause := mismatch(err.Error()); cause != nil {
		err = cause
		j.t.log.warnAs("join: "+cause.Error(), "cannot join a peer", "peer", addr, "reason", cause)
		if errors.Is(cause, errCluster) {
			j.t.roster.forget(addr) // the address has passed to another cluster
		}
	}
	j.fail(addr.String(), err)
	return false
}

func (j *joiner) fail(target string, err error) {
	j.lastError.Store(&err)
	j.t.count.joinFailures.Add(1)
	j.t.log.debug("join failed", "peer", target, "error", err)
}

// claim adds key to a capped set of work in flight, unless it is there already.
func claim[K comparable](mu *sync.Mutex, busy map[K]bool, key K, limit int) bool {
	mu.Lock()
	defer mu.Unlock()
	if busy[key] || len(busy) >= limit {
		return false
	}
	busy[key] = true
	return true
}

func release[K comparable](mu *sync.Mutex, busy map[K]bool, key K) {
	mu.Lock()
	defer mu.Unlock()
	delete(busy, key)
}
