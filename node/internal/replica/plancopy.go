package replica

import (
	"errors"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	planChunk = 512 << 10
	// chunkPatience is how long a peer may take over one chunk, before the next peer is tried.
	chunkPatience = int64(2 * time.Second)
	// Peers know different tokens, the more so if clients stick to a node. Further peers
	// are copied until one adds less than a part in fewNew, but none is begun after morePeersFor.
	fewNew       = 1000
	morePeersFor = int64(5 * time.Second)
)

// PlanCache is the part of a plancache.Cache by which it travels.
type PlanCache interface {
	Export(from policy.TokenDigest, size int) (chunk []byte, next policy.TokenDigest)
	Import(chunk []byte) (added int, err error)
}

// PlanCopy is the copying of the peers' plan caches by a replica that is starting. It is
// not safe for concurrent use.
//
// A call's body is the digest to begin from. A reply is the next such digest, which is
// zero after the last chunk, and then the chunk.
type PlanCopy struct {
	replica *Replica
	cache   PlanCache

	began  int64
	tried  []store.ID // the last is being copied
	call   *gossip.Call
	sentAt int64
	// These count all tokens added, and the present peer's tokens and bytes.
	added, addedNow, bytesNow int
	copied                    bool // some peer's whole cache has come
}

// SharePlans lets peers copy a cache, and returns the means to fill it from theirs.
func (r *Replica) SharePlans(cache PlanCache) *PlanCopy {
	r.Engine.Handle(wire.TopicPlans, func(_ int64, body []byte) ([]byte, error) {
		if len(body) < len(policy.TokenDigest{}) {
			return nil, wire.ErrMalformed
		}
		chunk, next := cache.Export(policy.TokenDigest(body), planChunk)
		return append(next[:], chunk...), nil
	})
	return &PlanCopy{replica: r, cache: cache}
}

// Step goes on with the copy, and reports whether it has ended. The driver calls it
// repeatedly once the replica has CaughtUp, and until SetReady.
func (pc *PlanCopy) Step(now int64) (ended bool) {
	if pc.call == nil {
		pc.began = now
		return pc.nextPeer(now)
	}
	select {
	case <-pc.call.Done():
	default:
		if now-pc.sentAt < chunkPatience {
			return false
		}
	}
	next, err := pc.take(pc.replica.Engine.EndCall(pc.call)[0])
	switch {
	case err != nil:
	case next != policy.TokenDigest{}:
		pc.ask(now, next)
		return false
	case pc.bytesNow > 0:
		pc.copied = true
		if pc.addedNow*fewNew <= pc.added {
			return pc.end()
		}
	}
	if now-pc.began > morePeersFor && pc.copied {
		return pc.end()
	}
	return pc.nextPeer(now)
}

func (pc *PlanCopy) take(reply gossip.Reply) (next policy.TokenDigest, err error) {
	if reply.Err != nil || len(reply.Body) < len(next) {
		return next, errors.Join(reply.Err, wire.ErrMalformed)
	}
	next, chunk := policy.TokenDigest(reply.Body), reply.Body[len(next):]
	added, err := pc.cache.Import(chunk)
	if err != nil {
		pc.replica.cfg.Logger.Warn("some of a peer's plan cache cannot be read; those tokens will be looked up", "error", err)
	}
	pc.added, pc.addedNow, pc.bytesNow = pc.added+added, pc.addedNow+added, pc.bytesNow+len(chunk)
	return next, nil
}

func (pc *PlanCopy) nextPeer(now int64) (ended bool) {
	for _, p := range pc.replica.Engine.Stats(now).Peers {
		if p.Ready && !p.Silent && !slices.Contains(pc.tried, p.ID) {
			pc.tried, pc.addedNow, pc.bytesNow = append(pc.tried, p.ID), 0, 0
			pc.ask(now, policy.TokenDigest{})
			return false
		}
	}
	return pc.end()
}

func (pc *PlanCopy) ask(now int64, from policy.TokenDigest) {
	pc.call, pc.sentAt = pc.replica.Engine.Call(now, wire.TopicPlans, from[:], pc.tried[len(pc.tried)-1]), now
}

func (pc *PlanCopy) end() bool {
	if pc.added > 0 {
		pc.replica.cfg.Logger.Info("copied the plan cache", "tokens", pc.added, "peers", len(pc.tried))
	}
	return true
}

// Abandon ends a copy that has taken too long.
func (pc *PlanCopy) Abandon() {
	if pc.call != nil {
		pc.replica.Engine.EndCall(pc.call)
	}
}
