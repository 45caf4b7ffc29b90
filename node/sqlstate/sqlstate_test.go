package sqlstate_test

import (
	"bytes"
	"crypto/rand"
	"database/sql"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/sqlstate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exec(t *testing.T, db *sql.DB, statements string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statements)
	must(t, err)
}

// open connects to the DSN in a variable, with some settings for the session.
func open(t *testing.T, variable string, settings map[string]string) *sql.DB {
	t.Helper()
	dsn := os.Getenv(variable)
	if dsn == "" {
		t.Skip(variable, "is not set; .ci/postgres runs a command with it")
	}
	cfg, err := pgx.ParseConfig(dsn)
	must(t, err)
	cfg.DefaultQueryExecMode = pgx.QueryExecModeExec
	cfg.RuntimeParams = settings
	db := stdlib.OpenDB(*cfg)
	t.Cleanup(func() { db.Close() })
	return db
}

// fresh returns a database with an empty schema of its own.
func fresh(t *testing.T) (db *sql.DB, schema string) {
	schema = "s" + strings.ToLower(rand.Text())
	db = open(t, "GOSSIPLIMIT_TEST_POSTGRES", map[string]string{"search_path": schema})
	exec(t, db, "CREATE SCHEMA "+schema)
	return db, schema
}

func TestOneOfManyWritersWins(t *testing.T) {
	for name, connect := range map[string]func(*testing.T) *sql.DB{
		"direct":    func(t *testing.T) *sql.DB { db, _ := fresh(t); return db },
		"PgBouncer": func(t *testing.T) *sql.DB { return open(t, "GOSSIPLIMIT_TEST_PGBOUNCER", nil) },
	} {
		t.Run(name, func(t *testing.T) {
			state, cluster := sqlstate.New(connect(t)), rand.Text()
			var old int64
			// The values grow and shrink, and the first round also races to make the table.
			for round, size := range []int{10, 1 << 20, 300_000, 1} {
				valueOf := func(revision int64) []byte { return bytes.Repeat([]byte{byte(revision)}, size) }
				var winner, wins atomic.Int64
				var writers sync.WaitGroup
				for i := range 8 {
					writers.Go(func() {
						next, saved := int64(10*round+i+1), false
						_, _, err := state.Load(t.Context(), cluster, old)
						if err == nil {
							saved, err = state.Save(t.Context(), cluster, valueOf(next), old, next)
						}
						if err != nil {
							t.Error(err)
						}
						if saved {
							winner.Store(next)
							wins.Add(1)
						}
					})
				}
				writers.Wait()
				value, revision, err := state.Load(t.Context(), cluster, old)
				must(t, err)
				if wins.Load() != 1 || revision != winner.Load() || !bytes.Equal(value, valueOf(revision)) {
					t.Fatalf("%d writers won, %d last; revision %d has %d bytes of %d", wins.Load(), winner.Load(), revision, len(value), size)
				}
				old = revision
			}
			if value, revision, err := state.Load(t.Context(), cluster, old); err != nil || revision != old || len(value) > 0 {
				t.Errorf("an unchanged value gave %d bytes, revision %d, %v", len(value), revision, err)
			}
			if _, revision, err := state.Load(t.Context(), "another", 0); err != nil || revision != 0 {
				t.Errorf("another cluster has revision %d, %v", revision, err)
			}
		})
	}
}

func TestRoleThatCannotMakeTheTableIsToldWhatToRun(t *testing.T) {
	owner, name := fresh(t)
	exec(t, owner, "CREATE ROLE "+name+"; GRANT USAGE ON SCHEMA "+name+" TO "+name)
	state := sqlstate.New(open(t, "GOSSIPLIMIT_TEST_POSTGRES", map[string]string{"search_path": name, "role": name}))
	_, _, err := state.Load(t.Context(), "api", 0)
	if err == nil {
		t.Fatal("there is no error")
	}
	_, advice, _ := strings.Cut(err.Error(), "run: ")
	exec(t, owner, strings.Replace(advice, "this_role", name, 1))
	_, _, err = state.Load(t.Context(), "api", 0)
	must(t, err)
	if saved, err := state.Save(t.Context(), "api", []byte("x"), 0, 1); !saved || err != nil {
		t.Errorf("after the advice was followed: %v, %v", saved, err)
	}
}

const goldenPolicy = `
limits:
  - {name: spend, by: client, rate: 1000000/month, algorithm: fixed-window}
  - {name: login, by: client, rate: 1/hour, ban: 12h, explicit: true}
`

// The golden rows were written at this time by a cluster that then stopped cleanly.
var goldenAt = time.Date(2026, time.January, 2, 0, 0, 0, 0, time.UTC)

func golden(t *testing.T) *sql.DB {
	db, _ := fresh(t)
	dump, err := os.ReadFile("../../testdata/database/v1/dump.sql")
	must(t, err)
	exec(t, db, string(dump))
	return db
}

func TestVersion1OpensWhole(t *testing.T) {
	db := golden(t)
	for range 2 { // the second reads what the first has written to the old table
		c := nodetest.New(t, nodetest.Config{Policy: goldenPolicy, Node: node.Config{State: sqlstate.New(db)}, Start: goldenAt.Add(time.Hour)})
		n := c.Node(0)
		for _, file := range []string{"finished", "open"} {
			receipt, err := os.ReadFile("../../testdata/database/v1/receipt-" + file)
			must(t, err)
			must(t, n.FinishReceipt(t.Context(), receipt, 200, node.Cost{Units: 20}))
		}
		usage, err := n.Usage(t.Context(), "spend", node.Subject{Client: "acme"})
		must(t, err)
		if usage[0].Used != 740 || len(n.Gaps()) > 0 || n.PolicyInfo().Source != node.SourceAPI {
			t.Errorf("%d used, the gaps %v, and the policy from %s", usage[0].Used, n.Gaps(), n.PolicyInfo().Source)
		}
		for client, want := range map[string]node.Reason{"guesser": node.ReasonBanned, "mallory": node.ReasonBlocked} {
			res, err := n.Check(t.Context(), node.Request{Client: client, Limits: []string{"login"}})
			must(t, err)
			if res.Reason != want {
				t.Errorf("%s is %v", client, res.Reason)
			}
		}
		must(t, c.Close())
	}
}

func TestLaterFormatIsNotRead(t *testing.T) {
	db := golden(t)
	exec(t, db, "UPDATE gossiplimit_state SET format = 2")
	if _, _, err := sqlstate.New(db).Load(t.Context(), "gossiplimit", 0); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("the error is %v", err)
	}
}
