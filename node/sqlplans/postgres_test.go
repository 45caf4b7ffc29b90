package sqlplans_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sqlplans"
)

// The first query is that of docs/plans.md. The second suits a table of plain tokens.
const (
	hashedQuery = `SELECT account_id, plan FROM api_keys WHERE token_sha256 = $1`
	plainQuery  = `SELECT plan FROM users WHERE token_sha256(token) = $1`
	// countedQuery lets the database itself count the lookups it serves.
	countedQuery = `WITH tick AS (INSERT INTO lookups DEFAULT VALUES) ` + hashedQuery

	fixture = `
CREATE FUNCTION token_sha256(text) RETURNS text LANGUAGE sql IMMUTABLE
  AS $$ SELECT encode(sha256(convert_to($1, 'UTF8')), 'hex') $$;
CREATE TABLE users (token text, plan char(10));
CREATE INDEX ON users (token_sha256(token));
INSERT INTO users VALUES ('tök\1', 'pro'), ('same', 'pro'), ('same', 'pro'), ('split', 'pro'), ('split', 'free');
CREATE TABLE api_keys (token_sha256 text PRIMARY KEY, account_id bigint, plan text);
INSERT INTO api_keys VALUES (token_sha256('acme'), 42, 'pro'), (token_sha256('solo'), NULL, 'team'),
  (token_sha256('planless'), 7, NULL);
CREATE UNLOGGED TABLE lookups ()`
)

// connect loads the fixture into a schema of its own. It returns a direct
// handle, and one that goes through the proxy.
func connect(t *testing.T) (direct, proxied *sql.DB, link *proxy) {
	t.Helper()
	dsn := os.Getenv("GOSSIPLIMIT_TEST_POSTGRES")
	if dsn == "" {
		t.Skip("GOSSIPLIMIT_TEST_POSTGRES holds no DSN; run `.ci/postgres go test ./node/sqlplans`")
	}
	cfg, err := pgx.ParseConfig(dsn)
	if err != nil {
		t.Fatal(err)
	}
	schema := "test_" + strings.ToLower(rand.Text())
	cfg.RuntimeParams["search_path"] = schema
	direct = stdlib.OpenDB(*cfg.Copy())
	t.Cleanup(func() { _ = direct.Close() })
	exec(t, direct, "CREATE SCHEMA "+schema+";"+fixture)
	t.Cleanup(func() { exec(t, direct, "DROP SCHEMA "+schema+" CASCADE") })

	network, target := pgconn.NetworkAddress(cfg.Host, cfg.Port)
	link = startProxy(t, network, target)
	cfg.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", link.addr)
	}
	proxied = stdlib.OpenDB(*cfg)
	proxied.SetMaxIdleConns(12)
	t.Cleanup(func() { _ = proxied.Close() })
	return direct, proxied, link
}

func exec(t *testing.T, db *sql.DB, statements string) {
	t.Helper()
	if _, err := db.ExecContext(context.WithoutCancel(t.Context()), statements); err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

func TestQueries(t *testing.T) {
	db, _, _ := connect(t)
	for _, tc := range []struct {
		name, query, token string
		want               policy.Account
		found              bool
		err                string
	}{
		{"client and plan", hashedQuery, "acme", policy.Account{Client: "42", Plan: "pro"}, true, ""},
		{"NULL client", hashedQuery, "solo", policy.Account{Plan: "team"}, true, ""},
		{"NULL plan", hashedQuery, "planless", policy.Account{Client: "7"}, true, ""},
		{"no row", hashedQuery, "o'brien", policy.Account{}, false, ""},
		{"plain token, padded plan", plainQuery, `tök\1`, policy.Account{Plan: "pro"}, true, ""},
		{"bytea digest", `SELECT plan FROM users WHERE sha256(convert_to(token, 'UTF8')) = decode($1, 'hex')`, "same", policy.Account{Plan: "pro"}, true, ""},
		{"rows agree", plainQuery, "same", policy.Account{Plan: "pro"}, true, ""},
		{"rows disagree", plainQuery, "split", policy.Account{}, false, "different rows"},
		{"three columns, even with no row", `SELECT * FROM api_keys WHERE token_sha256 = $1`, "nobody", policy.Account{}, false, "selects 3 columns"},
		{"no parameter", `SELECT plan FROM api_keys`, "acme", policy.Account{}, false, "expected 0 arguments"},
		{"no such table", `SELECT plan FROM keys WHERE k = $1`, "acme", policy.Account{}, false, `"keys" does not exist`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, found, err := sqlplans.New(db, tc.query).Lookup(t.Context(), policy.DigestToken(tc.token))
			if got != tc.want || found != tc.found || (err != nil) != (tc.err != "") || err != nil && !strings.Contains(err.Error(), tc.err) {
				t.Errorf("got %+v, %v, %v; want %+v, %v, %q", got, found, err, tc.want, tc.found, tc.err)
			}
		})
	}
}

func TestTerms(t *testing.T) {
	db, _, _ := connect(t)
	anchor := policy.AnchorOn(time.Date(2027, 1, 9, 0, 0, 0, 0, time.UTC))
	for column, tc := range map[string]struct {
		want map[string]policy.Terms
		err  string
	}{
		`json_build_object('spend', json_build_object('rate', 500 || '/month', 'anchor', DATE '2027-01-09', 'burst', NULL))`: {
			want: map[string]policy.Terms{"spend": {Rate: policy.PerMonth(500), Anchor: anchor}},
		},
		`'{"api": "0.5/s", "jobs": 8, "other": {"rate": null}}'::jsonb`: {
			want: map[string]policy.Terms{"api": {Rate: policy.Per(1, 2*time.Second)}, "jobs": {Concurrency: 8}},
		},
		`json_build_object('spend', json_build_object('anchor', TIMESTAMPTZ '2027-01-09 12:00:00.5+00'),
			'a', json_build_object('anchor', TIMESTAMP '2027-01-09 23:59'), 'b', json_build_object('anchor', '2027-01-09 23:30:00-08'))`: {
			want: map[string]policy.Terms{"spend": {Anchor: anchor}, "a": {Anchor: anchor}, "b": {Anchor: anchor}},
		},
		`'{"api": "fast", "jobs": 8}'`: {want: map[string]policy.Terms{"jobs": {Concurrency: 8}}, err: `limit "api"`},
		`NULL`:                         {},
		`'600/min'`:                    {err: "keyed by limit"},
		`'{"api": {"rate": "600"}}'`:   {err: `client "42": limit "api": rate "600": it has no window`},
	} {
		query := "SELECT account_id, plan, " + column + " AS terms FROM api_keys WHERE token_sha256 = $1"
		got, found, err := sqlplans.New(db, query).(policy.ContractSource).LookupContract(t.Context(), policy.DigestToken("acme"))
		if !maps.Equal(got.Terms, tc.want) || !found || got.Plan != "pro" ||
			errors.Is(err, policy.ErrBadAccount) != (tc.err != "") || !strings.Contains(fmt.Sprint(err), tc.err) {
			t.Errorf("%s: got %+v, %v, %v", column, got, found, err)
		}
	}
}

func TestCacheOutlivesTheDatabase(t *testing.T) {
	direct, db, link := connect(t)
	cache := plancache.New(sqlplans.New(db, hashedQuery), plancache.Options{TTL: 20 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	defer cache.Close()
	plan := func(token string) string {
		account, _, _ := cache.Lookup(t.Context(), policy.DigestToken(token))
		return account.Plan
	}
	eventually(t, "acme is on pro", func() bool { return plan("acme") == "pro" })

	link.cut()
	eventually(t, "a refresh fails", func() bool { return plan("acme") == "pro" && cache.Stats().Failing })
	exec(t, direct, `UPDATE api_keys SET plan = 'max' WHERE account_id = 42`)
	failures := cache.Stats().Failures
	eventually(t, "more lookups fail", func() bool {
		if known, fresh := plan("acme"), plan("solo"); known != "pro" || fresh != "" {
			t.Fatalf("during the outage a known client has %q and a new one %q", known, fresh)
		}
		return cache.Stats().Failures >= failures+3
	})

	link.mend()
	eventually(t, "both catch up", func() bool { return plan("acme") == "max" && plan("solo") == "team" })
}

func TestMadeUpTokensCannotLoadTheDatabase(t *testing.T) {
	const perSecond, madeUp = 20, 50_000
	direct, db, _ := connect(t)
	began := time.Now()
	cache := plancache.New(sqlplans.New(db, countedQuery), plancache.Options{PerSecond: perSecond, Wait: -1}) // or this one caller could not flood
	defer cache.Close()
	for i := range madeUp {
		if _, _, answer := cache.Lookup(t.Context(), policy.DigestToken(strconv.Itoa(i))); answer == plancache.Found {
			t.Fatalf("made-up token %d has an account", i)
		}
	}
	var queries int
	eventually(t, "the database has served a burst", func() bool {
		if err := direct.QueryRowContext(t.Context(), `SELECT count(*) FROM lookups`).Scan(&queries); err != nil {
			t.Fatal(err)
		}
		return queries >= perSecond
	})
	took := time.Since(began)
	allowed := int(perSecond * (took.Seconds() + 1))
	t.Logf("%d made-up tokens in %v made %d queries; the cap allows %d", madeUp, took, queries, allowed)
	if queries > allowed {
		t.Error("the cap did not hold")
	}
}
