package shared

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/gubernator-io/gubernator/v2"
	"github.com/sirupsen/logrus"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/bench/peers/internal/child"
)

// startGubernators embeds them: a check is a call on the instance's own daemon, with no hop from
// a client. The list of peers is fixed, so a dead owner keeps its keys, as it would until
// discovery had noticed.
func startGubernators(b *testing.B, s setup, behavior gubernator.Behavior) (c contender) {
	var daemons []*gubernator.Daemon
	var addrs []string
	for range s.instancesHere() {
		d, err := spawnGubernator(s.keys)
		load.Must(b, err)
		daemons = append(daemons, d)
		addrs = append(addrs, d.Config().AdvertiseAddress)
	}
	if s.victim {
		c.victim = child.Start(b, child.Spec{Peers: addrs})
		addrs = append(addrs, c.victim.Addr)
	}
	for _, d := range daemons {
		d.SetPeers(peerInfo(addrs))
	}
	if s.victim {
		c.victimsKey = keyOwnedBy(b, daemons[0], c.victim.Addr)
	}
	c.drain = func() { waitUntilQuiet(b) }
	c.allow = func(ctx context.Context, instance int, key string) (bool, error) {
		res, err := daemons[instance%len(daemons)].V1Server.GetRateLimits(ctx, &gubernator.GetRateLimitsReq{
			Requests: []*gubernator.RateLimitReq{{
				Name: "api", UniqueKey: key, Hits: 1, Limit: int64(s.limit), Duration: s.window.Milliseconds(), Behavior: behavior,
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
	return c
}

// spawnGubernator keeps the production timings, which Gubernator's own cluster
// package replaces. The cache is raised to hold every key, as GLOBAL needs.
func spawnGubernator(keys int) (*gubernator.Daemon, error) {
	addr, err := child.FreeAddr()
	if err != nil {
		return nil, err
	}
	logrus.SetOutput(io.Discard)
	ctx, cancel := context.WithTimeout(context.Background(), load.Patience)
	defer cancel()
	return gubernator.SpawnDaemon(ctx, gubernator.DaemonConfig{
		InstanceID: addr, GRPCListenAddress: addr, AdvertiseAddress: addr, HTTPListenAddress: "127.0.0.1:0",
		PeerDiscoveryType: "none", CacheSize: 2 * keys,
	})
}

func gubernatorMember(peers []string) (addr string, err error) {
	d, err := spawnGubernator(0)
	if err != nil {
		return "", err
	}
	addr = d.Config().AdvertiseAddress
	d.SetPeers(peerInfo(append(peers, addr)))
	return addr, nil
}

func peerInfo(addrs []string) (peers []gubernator.PeerInfo) {
	for _, addr := range addrs {
		peers = append(peers, gubernator.PeerInfo{GRPCAddress: addr})
	}
	return peers
}

func keyOwnedBy(b *testing.B, d *gubernator.Daemon, addr string) string {
	for i := range 100_000 {
		key := fmt.Sprintf("%d-kill", i)
		owner, err := d.V1Server.GetPeer(b.Context(), "api_"+key)
		load.Must(b, err)
		if owner.Info().GRPCAddress == addr {
			return key
		}
	}
	b.Fatal("the node to be killed owns no key")
	return ""
}

// waitUntilQuiet watches the process's CPU, since the daemons show no backlog.
func waitUntilQuiet(b *testing.B) {
	const span = 250 * time.Millisecond
	load.Until(b, func() error {
		before := load.CPU(b)
		time.Sleep(span)
		if cores := (load.CPU(b) - before) / span.Seconds(); cores > 0.2 {
			return fmt.Errorf("the daemons still use %.1f cores", cores)
		}
		return nil
	})
}
