package shared

import (
	"context"
	"net"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/bench/peers/internal/child"
)

// startRedis has one client, with the default pool, stand for every instance.
func startRedis(b *testing.B, s setup) contender {
	addr, err := child.FreeAddr()
	load.Must(b, err)
	host, port, err := net.SplitHostPort(addr)
	load.Must(b, err)
	server := child.Run(b, exec.Command("redis-server", "--bind", host, "--port", port, "--save", "", "--dir", b.TempDir()), addr)
	logging.Disable()
	client := redis.NewClient(&redis.Options{Addr: addr})
	load.Until(b, func() error { return client.Ping(b.Context()).Err() })
	limiter := redis_rate.NewLimiter(client)
	return contender{
		allow: func(ctx context.Context, _ int, key string) (bool, error) {
			res, err := limiter.Allow(ctx, key, redis_rate.Limit{Rate: s.limit, Burst: s.limit, Period: s.window})
			return err == nil && res.Allowed > 0, err
		},
		drain:  func() {},
		victim: server, victimsKey: "kill",
	}
}

// BenchmarkZones gives the bytes of commands and replies as Redis counts them, before TCP's
// headers, for the 13 of 20 instances that three zones put outside its own.
func BenchmarkZones(b *testing.B) {
	keys := load.Keys(5000)
	c := startRedis(b, setup{limit: 1_000_000, window: time.Minute})
	client := redis.NewClient(&redis.Options{Addr: c.victim.Addr})
	bytesAfterPass := func() (sum float64) {
		load.Must(b, load.Closed(b.Context(), len(keys), 1, c.goRound(keys, 0)).AllAdmitted())
		info := client.InfoMap(b.Context(), "stats")
		for _, name := range []string{"total_net_input_bytes", "total_net_output_bytes"} {
			bytes, err := strconv.ParseFloat(info.Item("Stats", name), 64)
			load.Must(b, err)
			sum += bytes
		}
		return sum
	}
	before := bytesAfterPass() // the first opens the connection, and sends the script
	load.Report(b, map[string]float64{"B/check": (bytesAfterPass() - before) / float64(len(keys)) * 13 / instances})
}
