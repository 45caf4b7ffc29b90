// Package state measures the state database. It is apart from bench, which must also build
// with releases that have none.
package state

import (
	"context"
	"crypto/rand"
	"database/sql"
	"os"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/gossiplimit/gossiplimit/bench/internal/cluster"
	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sqlstate"
)

// gate lets a node write only when it is told to, and measures each write.
type gate struct {
	node.State
	open    chan struct{}
	began   time.Time
	written chan write
}

type write struct {
	took, sending time.Duration
	bytes         int
}

// Load begins each write.
func (g *gate) Load(ctx context.Context, name string, have int64) ([]byte, int64, error) {
	select {
	case <-g.open:
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
	g.began = time.Now()
	return g.State.Load(ctx, name, have)
}

func (g *gate) Save(ctx context.Context, name string, value []byte, old, next int64) (bool, error) {
	encoded := time.Now()
	saved, err := g.State.Save(ctx, name, value, old, next)
	if saved {
		select {
		case g.written <- write{time.Since(g.began), time.Since(encoded), len(value)}:
		default:
		}
	}
	return saved, err
}

// BenchmarkWrite gives a node with a peer a million budget keys, and checks it for as long as
// it leaves between writes by default: once with no write, and once with one.
func BenchmarkWrite(b *testing.B) {
	const rate, length, workers = 25_000, 22500 * time.Millisecond, 64
	dsn := os.Getenv("GOSSIPLIMIT_TEST_POSTGRES")
	if dsn == "" {
		b.Skip("GOSSIPLIMIT_TEST_POSTGRES is not set; .ci/postgres runs a command with it")
	}
	db, err := sql.Open("pgx", dsn+"&default_query_exec_mode=exec")
	load.Must(b, err)
	b.Cleanup(func() { db.Close() })
	g := &gate{State: sqlstate.New(db), open: make(chan struct{}, 1), written: make(chan write, 1)}
	g.open <- struct{}{} // for the read at the start

	keys := load.Keys(1_000_000)
	p := cluster.Policy(1, time.Hour)
	p.Limits[0].Rate = policy.PerMonth(1_000_000_000)
	cfg := node.Config{Policy: p, State: g, ClusterName: rand.Text(), MaxKeys: 2 * len(keys), ReadyTimeout: load.Patience}
	c := cluster.Start(b, 1, cfg)
	defer close(g.open)
	filled := load.Closed(b.Context(), len(keys), 1, func(i int) (bool, error) { return c.Allow(0, keys[i]) })
	load.Must(b, filled.AllAdmitted())
	c.Config.State, c.Config.StateDir = nil, node.NoStateDir
	c.Add()
	g.open <- struct{}{}
	<-g.written // so that the one that is measured replaces a million keys

	slowChecks := func() (slow float64) {
		run := load.Open(b.Context(), rate, length, workers, func(i int) (bool, error) { return c.Allow(0, keys[i%len(keys)]) })
		load.Must(b, run.AllAdmitted())
		for _, t := range run.Call {
			if t > 2*time.Millisecond {
				slow++
			}
		}
		return slow * 50_000 / float64(len(run.Call))
	}
	control := slowChecks()
	g.open <- struct{}{}
	slow := slowChecks()
	if len(g.written) == 0 {
		b.Fatal("nothing was written during the load")
	}
	w := <-g.written

	began := time.Now()
	cfg.State, cfg.Local = g.State, true
	restored, err := node.Start(b.Context(), cfg)
	load.Must(b, err)
	read := time.Since(began)
	if got := restored.Status().Keys; got < int64(len(keys)) {
		b.Fatalf("a new node has read %d keys in %v", got, read)
	}
	load.Must(b, restored.Close())
	load.Report(b, map[string]float64{
		"s-to-write": w.took.Seconds(), "s-of-that-in-SQL": w.sending.Seconds(), "MB": float64(w.bytes) / 1e6, "s-to-start": read.Seconds(),
		"over-2ms-in-50000": slow, "control-over-2ms-in-50000": control,
	})
}
