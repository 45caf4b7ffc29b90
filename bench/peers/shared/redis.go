package shared

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// redisRate has one client, with the default pool, stand for every instance.
type redisRate struct {
	server  *process
	client  *redis.Client
	limiter *redis_rate.Limiter
	limit   redis_rate.Limit
}

func startRedis(ctx context.Context, s setup) (cluster, error) { return newRedis(ctx, s) }

func newRedis(ctx context.Context, s setup) (*redisRate, error) {
	addr, err := load.FreeAddr()
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	server := &process{addr: addr, cmd: exec.CommandContext(ctx, "redis-server",
		"--bind", host, "--port", port, "--save", "", "--appendonly", "no", "--dir", os.TempDir())}
	if err := server.cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting redis-server: %w", err)
	}
	logging.Disable()
	client := redis.NewClient(&redis.Options{Addr: addr})
	if err := load.Until(ctx, 20*time.Millisecond, 10*time.Second, func() error { return client.Ping(ctx).Err() }); err != nil {
		server.kill()
		return nil, fmt.Errorf("redis-server does not answer: %w", err)
	}
	return &redisRate{server, client, redis_rate.NewLimiter(client), redis_rate.Limit{Rate: s.limit, Burst: s.limit, Period: s.window}}, nil
}

func (r *redisRate) allow(ctx context.Context, _ int, key string) (bool, error) {
	res, err := r.limiter.Allow(ctx, key, r.limit)
	return err == nil && res.Allowed > 0, err
}

func (*redisRate) drain(context.Context) error { return nil }

func (r *redisRate) victim(context.Context) (*process, string, error) {
	return r.server, "kill", nil
}

func (r *redisRate) close() { r.server.kill() }

// RedisBytes returns the bytes of a check's command and reply, as Redis counts them:
// before TCP's headers and acks.
func RedisBytes(ctx context.Context) (float64, error) {
	l := Load{Keys: 5000}
	r, err := newRedis(ctx, l.setup())
	if err != nil {
		return 0, err
	}
	defer r.close()
	check := goRound(ctx, r, load.Keys(l.Keys), 0)
	// The first pass opens the connection and sends the script.
	first := load.Closed(ctx, l.Keys, 1, check)
	before, errBefore := r.bytes(ctx)
	second := load.Closed(ctx, l.Keys, 1, check)
	after, errAfter := r.bytes(ctx)
	return (after - before) / float64(l.Keys), errors.Join(first.AllAdmitted(), second.AllAdmitted(), errBefore, errAfter)
}

func (r *redisRate) bytes(ctx context.Context) (float64, error) {
	info := r.client.InfoMap(ctx, "stats")
	in, errIn := strconv.ParseFloat(info.Item("Stats", "total_net_input_bytes"), 64)
	out, errOut := strconv.ParseFloat(info.Item("Stats", "total_net_output_bytes"), 64)
	return in + out, errors.Join(info.Err(), errIn, errOut)
}
