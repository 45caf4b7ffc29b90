package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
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

var errBusy = errors.New("too many other addresses are being tried")

// joiner finds the cluster and mends partitions, which memberlist never does alone
// once the other side is declared dead. Each round, it tries every seed that is not
// a member and every member that was lost. No round waits for the last.
type joiner struct {
	*Transport
	tried      chan struct{}
	markTried  func()
	rejections rejections
	// attempts makes rounds that try one address at once share the outcome.
	attempts singleflight.Group
	inFlight *semaphore.Weighted
}

func newJoiner(t *Transport) *joiner {
	j := &joiner{Transport: t, tried: make(chan struct{}), inFlight: semaphore.NewWeighted(maxAttempts)}
	// A seed is tried in every round, and its answer may take as long as a dial.
	j.rejections.life = t.set.timing.retry + dialTimeout
	j.markTried = sync.OnceFunc(func() { close(j.tried) })
	return j
}

func (j *joiner) run(ctx context.Context) {
	j.wg.Go(func() {
		if err := j.trySeeds(ctx); err != nil && j.alone() {
			j.log.warn("no seed in -gossip-join could be joined; starting alone and still trying", "error", err)
		}
		j.markTried()
	})
	quick := startRounds // how many quick rounds are left
	rounds := time.NewTicker(j.set.timing.hurry)
	defer rounds.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-j.roster.arrived:
			if quick == 0 {
				rounds.Reset(j.set.timing.hurry)
			}
			quick = max(quick, settleRounds)
		case addr := <-j.filter.doubtful:
			if !j.set.outOfReach(addr.Addr()) {
				j.redial(addr)
			}
		case <-rounds.C:
			j.round(ctx, quick > 0)
			if quick = max(0, quick-1); quick == 0 {
				rounds.Reset(j.set.timing.retry)
			}
		}
	}
}

// round starts its attempts. A quick one also compares members with a random peer.
func (j *joiner) round(ctx context.Context, quick bool) {
	j.wg.Go(func() { _ = j.trySeeds(ctx) }) // failures are counted where they happen
	for _, addr := range j.roster.missing() {
		j.redial(addr)
	}
	if peers := slices.Collect(maps.Values(j.roster.peers())); quick && len(peers) > 0 {
		j.redial(peers[rand.N(len(peers))].addr)
	}
}

func (j *joiner) alone() bool { return len(j.roster.peers()) == 0 }

// redial starts an attempt on an address that is not known to be a seed.
func (j *joiner) redial(addr netip.AddrPort) {
	j.wg.Go(func() { _ = j.report(addr, j.attempt(addr, false)) }) // no one waits for the outcome
}

// trySeeds tries all seeds in parallel, waits for them, and returns one of the failures.
func (j *joiner) trySeeds(ctx context.Context) error {
	var all errgroup.Group
	for _, seed := range j.set.seeds {
		all.Go(func() error {
			hosts, err := j.resolve(ctx, seed.host)
			for _, host := range hosts {
				all.Go(func() error { return j.tryHost(host, seed.ports) })
			}
			return err
		})
	}
	return all.Wait()
}

// resolve returns a seed's addresses that could answer, in random order.
func (j *joiner) resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	hosts, err := j.set.lookupHost(ctx, name)
	hosts = slices.DeleteFunc(hosts, j.set.outOfReach)
	if len(hosts) == 0 {
		return nil, j.fail(name, cmp.Or(err, errOutOfReach))
	}
	rand.Shuffle(len(hosts), func(a, b int) { hosts[a], hosts[b] = hosts[b], hosts[a] })
	return hosts, nil
}

// tryHost tries each port at which a seed may have a member. One is enough, so
// a failure at the other counts only while this member is alone.
func (j *joiner) tryHost(host netip.Addr, ports []uint16) (failure error) {
	var wg sync.WaitGroup
	errs := make([]error, len(ports))
	for i, port := range ports {
		wg.Go(func() { errs[i] = j.trySeed(netip.AddrPortFrom(host, port)) })
	}
	wg.Wait()
	j.rejections.note(netip.AddrPortFrom(host, ports[0]), errs)
	if slices.Contains(errs, nil) && !j.alone() {
		return nil
	}
	for i, port := range ports {
		failure = cmp.Or(failure, j.report(netip.AddrPortFrom(host, port), errs[i]))
	}
	return failure
}

func (j *joiner) trySeed(addr netip.AddrPort) error {
	if addr == j.sockets.advertise || addr == j.sockets.bound || j.roster.at(addr) != nil {
		return nil
	}
	err := j.attempt(addr, true)
	if err == nil && !j.alone() { // under another of its addresses, a member joins itself
		j.markTried()
	}
	return err
}

// attempt is exchange, unless the same is under way or too many others are.
func (j *joiner) attempt(addr netip.AddrPort, isSeed bool) error {
	_, err, _ := j.attempts.Do(fmt.Sprint(addr, isSeed), func() (any, error) {
		if !j.inFlight.TryAcquire(1) {
			return nil, errBusy
		}
		defer j.inFlight.Release(1)
		return nil, j.exchange(addr, isSeed)
	})
	return err
}

// exchange swaps member lists with addr. Closing the sockets cuts it short.
func (j *joiner) exchange(addr netip.AddrPort, isSeed bool) error {
	isNew := j.roster.at(addr) == nil
	err := j.join(addr)
	refused, found := errors.AsType[refusal](err)
	if found && isSeed && !j.tookOver(addr, refused) {
		j.filter.accept(refused.member)
		err = j.join(addr)
	}
	if err != nil || !isNew {
		return err
	}
	// The other end may have refused this side, and cannot say so. Now that this side
	// lists it as a member, it will accept.
	return j.join(addr)
}

// tookOver reports whether a lone node with another policy stands where a member died.
// That is more likely another service than a seed that changed its policy in a crash.
// If it is the seed, nodes of its version will join it, and it is then no longer alone.
func (j *joiner) tookOver(addr netip.AddrPort, refused refusal) bool {
	return refused.size == 1 && j.roster.isLost(addr)
}

func (j *joiner) join(addr netip.AddrPort) error {
	_, err := j.list.Join([]string{addr.String()})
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
// It returns the plainest form of the error.
func (j *joiner) report(addr netip.AddrPort, err error) error {
	if err == nil || errors.Is(err, errBusy) {
		return nil
	}
	if cause := mismatch(err.Error()); cause != nil {
		err = cause
		j.log.warnAs("join: "+cause.Error(), "cannot join a peer", "peer", addr, "reason", cause)
	}
	if errors.Is(err, errCluster) {
		j.roster.forget(addr) // the address has passed to another cluster
	}
	return j.fail(addr.String(), err)
}

func (j *joiner) fail(target string, err error) error {
	j.count.joinFailures.Add(1)
	j.log.debug("join failed", "peer", target, "error", err)
	return err
}
