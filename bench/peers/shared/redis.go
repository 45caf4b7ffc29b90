package shared

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// redisRate has one client, with the default pool, stand for every instance.
type redisRate struct {
	server  *process
	limiter *redis_rate.Limiter
	limit   redis_rate.Limit
}

func startRedis(ctx context.Context, s setup) (cluster, error) {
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
	return &redisRate{server, redis_rate.NewLimiter(client), redis_rate.Limit{Rate: s.limit, Burst: s.limit, Period: s.window}}, nil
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
