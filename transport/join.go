package transport

import (
	"cmp"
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
	lookups  map[work[seed]]bool
	attempts map[work[netip.AddrPort]]bool
	// aliases are seeds that answered for a member with another address, as a load balancer does.
	aliases map[netip.AddrPort]time.Time
}

// purpose says why an address is tried. Work in flight is not repeated for the same
// purpose, but never stands in for another: the first try of a seed must see its own
// outcome before SeedsTried is closed, and only a seed is invited.
type purpose int

const (
	firstTryOfSeed purpose = iota
	retryOfSeed
	notSeed
)

type work[T comparable] struct {
	target T
	why    purpose
}

func newJoiner(set settings, t *Transport) *joiner {
	j := &joiner{
		set: set, t: t, tried: make(chan struct{}),
		lookups:  make(map[work[seed]]bool),
		attempts: make(map[work[netip.AddrPort]]bool),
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
		j.trySeeds(ctx, firstTryOfSeed)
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
		case addr := <-j.t.filter.doubtful:
			if !j.set.outOfReach(addr.Addr()) {
				j.wg.Go(func() { j.attempt(addr) })
			}
			continue
		case <-timer.C:
		}
		if j.t.closed.Load() {
			return
		}
		j.t.roster.warnOfLosses(j.set.timing.probe / 2)
		lost := j.t.roster.missing()
		unsettled := j.unsettled.Swap(false)
		if unsettled || quick > 0 || len(lost) > 0 || j.alone() || j.deploying() || time.Since(lastSeeds) >= j.set.timing.idle {
			lastSeeds = time.Now()
			j.wg.Go(func() { j.trySeeds(ctx, retryOfSeed) })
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

// deploying reports whether a seed may be restarting. If it has no seeds of its own,
// it is alone until it is found.
func (j *joiner) deploying() bool { return j.t.roster.someoneLeftWithin(j.set.timing.idle) }

func (j *joiner) markTried() { j.once.Do(func() { close(j.tried) }) }

// trySeeds tries, in parallel, every seed that is not a member, and waits for them.
func (j *joiner) trySeeds(ctx context.Context, why purpose) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, seed := range j.set.seeds {
		wg.Go(func() {
			for _, addr := range j.resolve(ctx, seed, why) {
				ports := []netip.AddrPort{addr}
				if seed.otherPort != 0 {
					ports = append(ports, netip.AddrPortFrom(addr.Addr(), seed.otherPort))
				}
				wg.Go(func() { j.tryHost(ports, why) })
			}
		})
	}
}

// tryHost tries each port at which a seed may have a member. One is enough, so
// a failure at the other counts only while this member is alone.
func (j *joiner) tryHost(ports []netip.AddrPort, why purpose) {
	var wg sync.WaitGroup
	errs := make([]error, len(ports))
	for i, addr := range ports {
		if j.wanted(addr) {
			wg.Go(func() { errs[i] = j.trySeed(addr, why) })
		}
	}
	wg.Wait()
	if slices.Contains(errs, nil) && !j.alone() {
		return
	}
	j.unsettled.Store(true)
	for i, err := range errs {
		j.report(ports[i], err)
	}
}

func (j *joiner) trySeed(addr netip.AddrPort, why purpose) error {
	err := j.exchange(addr, why)
	if err != nil || j.alone() {
		return err
	}
	j.markTried()
	if j.deploying() {
		return nil // a member that is leaving still answers, and must not pass for an alias
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.t.roster.at(addr) == nil && len(j.aliases) < maxSeeds {
		j.aliases[addr] = time.Now()
	}
	return nil
}

func (j *joiner) resolve(ctx context.Context, target seed, why purpose) []netip.AddrPort {
	key := work[seed]{target, why}
	if !claim(&j.mu, j.lookups, key, 2*maxSeeds) {
		return nil
	}
	defer release(&j.mu, j.lookups, key)
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addrs, err := j.set.resolveAll(ctx, target.hostPort)
	addrs = slices.DeleteFunc(addrs, func(a netip.AddrPort) bool { return j.set.outOfReach(a.Addr()) })
	if err == nil && len(addrs) == 0 {
		err = errOutOfReach
	}
	if err != nil {
		j.unsettled.Store(true)
		j.fail(target.String(), err)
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

// attempt tries an address that is not known to be a seed.
func (j *joiner) attempt(addr netip.AddrPort) { j.report(addr, j.exchange(addr, notSeed)) }

var errBusy = errors.New("the address is being tried already, or too many others are")

// exchange swaps member lists with addr. Closing the sockets cuts it short.
func (j *joiner) exchange(addr netip.AddrPort, why purpose) error {
	key := work[netip.AddrPort]{addr, why}
	if !claim(&j.mu, j.attempts, key, maxAttempts) {
		return errBusy
	}
	defer release(&j.mu, j.attempts, key)
	isNew := j.t.roster.at(addr) == nil
	err := j.join(addr)
	refused, found := errors.AsType[refusal](err)
	if found && why != notSeed && !j.tookOver(addr, refused) {
		j.t.filter.accept(refused.member)
		err = j.join(addr)
	}
	if err != nil || !isNew || j.set.Limits == nil {
		return err
	}
	// The other end may have refused this side, and cannot say so. Now that this side
	// lists it as a member, it will accept.
	return j.join(addr)
}

// tookOver reports whether a lone node with other limits stands where a member died.
// That is more likely another service than a seed that changed all its limits in a crash.
// If it is the seed, nodes of its version will join it, and it is then no longer alone.
func (j *joiner) tookOver(addr netip.AddrPort, refused refusal) bool {
	return refused.size == 1 && j.t.roster.isLost(addr)
}

func (j *joiner) join(addr netip.AddrPort) error {
	_, err := j.t.list.Join([]string{addr.String()})
	if err == nil {
		return nil
	}
	// Join returns a list of one error, whose own text spans several lines.
	err = cmp.Or(errors.Unwrap(err), err)
	if refused, found := findRefusal(err.Error()); found {
		return refused
	}
	return err
}

// report counts a failure at addr, and warns of one that the operator can mend.
func (j *joiner) report(addr netip.AddrPort, err error) {
	if err == nil || errors.Is(err, errBusy) {
		return
	}
	if cause := mismatch(err.Error()); cause != nil {
		err = cause
		j.t.log.warnAs("join: "+cause.Error(), "cannot join a peer", "peer", addr, "reason", cause)
	}
	if errors.Is(err, errCluster) {
		j.t.roster.forget(addr) // the address has passed to another cluster
	}
	j.fail(addr.String(), err)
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
