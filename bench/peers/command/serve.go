package command

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// Bare returns the requests a second of the server that serve would be with no
// limiter: net/http with the same timeouts, whose handler answers 200 with no body.
// It has no node, and sets none of the RateLimit headers.
func Bare(ctx context.Context, d time.Duration) (float64, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 3 * time.Minute,
	}
	served := make(chan error)
	go func() { served <- server.Serve(l) }()
	rate, err := wrk(ctx, l.Addr().String(), d, false)
	server.Close()
	if stopped := <-served; !errors.Is(stopped, http.ErrServerClosed) {
		return 0, stopped
	}
	return rate, err
}

// Serve returns the requests a second of serve in forward-auth mode, with one limit
// that admits everything. Unless limited, the limit matches none of the requests.
func Serve(ctx context.Context, binary string, d time.Duration, limited bool) (float64, error) {
	limit := "{name: api, rate: 1000000000/min, match: {path: /elsewhere}}"
	if limited {
		limit = "{name: api, rate: 1000000000/min}"
	}
	policy, errPolicy := writePolicy(binary, limit)
	addr, err := load.FreeAddr()
	if err := errors.Join(errPolicy, err); err != nil {
		return 0, err
	}
	var log strings.Builder
	cmd := exec.CommandContext(ctx, binary, "serve", "-policy", policy, "-listen", addr, "-admin", "127.0.0.1:0", "-gossip-bind", "127.0.0.1:0")
	// GOSSIPLIMIT_* could name an upstream or peers.
	cmd.Env, cmd.Stderr = []string{}, &log
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	rate, err := wrk(ctx, addr, d, limited)
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if err != nil {
		return 0, fmt.Errorf("%w\n%s", err, log.String())
	}
	return rate, nil
}

// wrk waits for the server, checks whether it limits, and loads it from one thread
// with 32 connections. All requests come from one client.
func wrk(ctx context.Context, addr string, d time.Duration, limited bool) (float64, error) {
	url := "http://" + addr + "/"
	err := load.Until(ctx, 20*time.Millisecond, 10*time.Second, func() error {
		res, err := http.Get(url)
		if err != nil {
			return err
		}
		if header := res.Header.Get("RateLimit"); limited == (header == "") {
			err = fmt.Errorf("the RateLimit header is %q, though limited is %t", header, limited)
		}
		return errors.Join(err, res.Body.Close())
	})
	if err != nil {
		return 0, err
	}
	out, err := exec.CommandContext(ctx, "wrk", "-t1", "-c32", fmt.Sprintf("-d%.0fs", max(1, d.Seconds())), url).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("wrk: %w\n%s", err, out)
	}
	rate := regexp.MustCompile(`Requests/sec:\s+([\d.]+)`).FindSubmatch(out)
	if rate == nil || regexp.MustCompile(`Non-2xx|Socket errors`).Match(out) {
		return 0, fmt.Errorf("wrk saw requests fail:\n%s", out)
	}
	return strconv.ParseFloat(string(rate[1]), 64)
}
