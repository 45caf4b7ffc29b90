package shared

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gubernator-io/gubernator/v2"
	"github.com/sirupsen/logrus"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// gubernators are embedded: a check is a call on the instance's own daemon, with no
// hop from a client. The list of peers is fixed, so a dead owner keeps its keys, as
// it would until discovery had noticed.
type gubernators struct {
	setup
	behavior gubernator.Behavior
	daemons  []*gubernator.Daemon
	apart    *process
}

func gubernatorWith(behavior gubernator.Behavior) func(context.Context, setup) (cluster, error) {
	return func(ctx context.Context, s setup) (_ cluster, err error) {
		g := &gubernators{setup: s, behavior: behavior}
		var addrs []string
		for range s.nodesHere() {
			d, err := spawnGubernator(ctx, s.keys)
			if err != nil {
				return nil, err
			}
			g.daemons, addrs = append(g.daemons, d), append(addrs, d.Config().AdvertiseAddress)
		}
		if s.victim {
			if g.apart, err = startMember(ctx, memberSpec{Gubernator: true, Peers: addrs}); err != nil {
				return nil, err
			}
			addrs = append(addrs, g.apart.addr)
		}
		for _, d := range g.daemons {
			d.SetPeers(peerInfo(addrs))
		}
		return g, nil
	}
}

// spawnGubernator keeps the production timings, which Gubernator's own cluster
// package replaces. The cache is raised to hold every key, as GLOBAL needs.
func spawnGubernator(ctx context.Context, keys int) (*gubernator.Daemon, error) {
	addr, err := load.FreeAddr()
	if err != nil {
		return nil, err
	}
	logrus.SetOutput(io.Discard)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return gubernator.SpawnDaemon(ctx, gubernator.DaemonConfig{
		InstanceID: addr, GRPCListenAddress: addr, AdvertiseAddress: addr, HTTPListenAddress: "127.0.0.1:0",
		PeerDiscoveryType: "none", CacheSize: 2 * keys,
	})
}

func gubernatorMember(ctx context.Context, spec memberSpec) (addr string, err error) {
	d, err := spawnGubernator(ctx, 0)
	if err != nil {
		return "", err
	}
	addr = d.Config().AdvertiseAddress
	d.SetPeers(peerInfo(append(spec.Peers, addr)))
	return addr, nil
}

// GubernatorHTTP starts a cluster of one, which lasts as long as the process, and
// returns the address of its HTTP API.
func GubernatorHTTP(ctx context.Context) (string, error) {
	d, err := spawnGubernator(ctx, 0)
	if err != nil {
		return "", err
	}
	d.SetPeers(peerInfo([]string{d.Config().AdvertiseAddress}))
	return d.HTTPListener.Addr().String(), nil
}

func peerInfo(addrs []string) (peers []gubernator.PeerInfo) {
	for _, addr := range addrs {
		peers = append(peers, gubernator.PeerInfo{GRPCAddress: addr})
	}
	return peers
}

func (g *gubernators) allow(ctx context.Context, instance int, key string) (bool, error) {
	res, err := g.daemons[instance%len(g.daemons)].V1Server.GetRateLimits(ctx, &gubernator.GetRateLimitsReq{
		Requests: []*gubernator.RateLimitReq{{
			Name: limitName, UniqueKey: key, Hits: 1, Limit: int64(g.limit), Duration: g.window.Milliseconds(), Behavior: g.behavior,
		}},
	})
	if err != nil {
		return false, err
	}
	if text := res.Responses[0].GetError(); text != "" {
		return false, errors.New(text)
	}
	return res.Responses[0].GetStatus() == gubernator.Status_UNDER_LIMIT, nil
}

// drain waits for the process to go quiet, since the daemons show no backlog.
func (*gubernators) drain(ctx context.Context) error {
	const span = 250 * time.Millisecond
	return load.Until(ctx, 0, patience, func() error {
		before, errBefore := load.CPU()
		time.Sleep(span)
		after, err := load.CPU()
		if cores := (after - before) / span.Seconds(); cores > 0.2 {
			return fmt.Errorf("the daemons still use %.1f cores", cores)
		}
		return errors.Join(errBefore, err)
	})
}

func (g *gubernators) victim(ctx context.Context) (*process, string, error) {
	for i := range 100_000 {
		key := fmt.Sprintf("%d-kill", i)
		owner, err := g.daemons[0].V1Server.GetPeer(ctx, limitName+"_"+key)
		if err != nil || owner.Info().GRPCAddress == g.apart.addr {
			return g.apart, key, err
		}
	}
	return nil, "", errors.New("the node to be killed owns no key")
}

func (g *gubernators) close() { g.apart.kill() }
