package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

const (
	pollEvery = 20 * time.Millisecond
	patience  = 10 * time.Second
)

// Serve returns the requests a second of serve in forward-auth mode. All come from one
// client, under one limit that admits everything.
func Serve(ctx context.Context, binary string, d time.Duration) (rate float64, err error) {
	err = withForwardAuth(ctx, binary, func(url string, _ http.Header) error {
		rate, err = wrk(ctx, url, d)
		return err
	})
	return rate, err
}

// Bare returns the requests a second of the server that serve would be with no limiter:
// net/http with the same timeouts, which repeats the headers of one of serve's answers.
func Bare(ctx context.Context, binary string, d time.Duration) (float64, error) {
	var headers http.Header
	err := withForwardAuth(ctx, binary, func(_ string, answer http.Header) error {
		headers = answer
		return nil
	})
	if err != nil {
		return 0, err
	}
	// net/http adds these itself.
	headers.Del("Date")
	headers.Del("Content-Length")
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { maps.Copy(w.Header(), headers) }),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 3 * time.Minute,
	}
	served := make(chan error)
	go func() { served <- server.Serve(l) }()
	rate, err := wrk(ctx, "http://"+l.Addr().String()+"/", d)
	server.Close()
	if stopped := <-served; !errors.Is(stopped, http.ErrServerClosed) {
		return 0, stopped
	}
	return rate, err
}

// withForwardAuth calls use once serve answers, with the headers of that answer.
func withForwardAuth(ctx context.Context, binary string, use func(url string, answer http.Header) error) error {
	addr, err := load.FreeAddr()
	if err != nil {
		return err
	}
	url := "http://" + addr + "/"
	return withServe(ctx, binary, []string{"-listen", addr}, func() error {
		var answer http.Header
		err := load.Until(ctx, pollEvery, patience, func() error {
			res, err := http.Get(url)
			if err != nil {
				return err
			}
			answer = res.Header
			return res.Body.Close()
		})
		if err != nil {
			return err
		}
		if answer.Get("RateLimit") == "" {
			return errors.New("serve's answer has no RateLimit header")
		}
		return use(url, answer)
	})
}

// withServe runs serve until use returns, with one limit that admits everything.
func withServe(ctx context.Context, binary string, flags []string, use func() error) error {
	policy, err := writePolicy(binary, "{name: api, rate: 1000000000/min}")
	if err != nil {
		return err
	}
	var log strings.Builder
	args := append([]string{"serve", "-policy", policy, "-admin", "127.0.0.1:0", "-gossip-bind", "127.0.0.1:0"}, flags...)
	cmd := exec.CommandContext(ctx, binary, args...)
	// GOSSIPLIMIT_* could name an upstream or peers.
	cmd.Env, cmd.Stderr = []string{}, &log
	if err := cmd.Start(); err != nil {
		return err
	}
	err = use()
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, log.String())
	}
	return nil
}
