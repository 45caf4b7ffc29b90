package sqlplans_test

import (
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sqlplans"
)

// openPooled opens the database through PgBouncer, with the driver's defaults.
func openPooled(t *testing.T) *sql.DB {
	t.Helper()
	dsn := os.Getenv("GOSSIPLIMIT_TEST_PGBOUNCER")
	if dsn == "" {
		t.Skip("GOSSIPLIMIT_TEST_PGBOUNCER holds no DSN; run `.ci/postgres go test ./node/sqlplans`")
	}
	db, err := sql.Open("pgx", dsn)
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxIdleConns(12)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestSeveralProgramsShareAPooler(t *testing.T) {
	good, bad := policy.DigestToken("good"), policy.DigestToken("bad")
	// A query that fails must leave no statement behind for the next to trip on.
	query := fmt.Sprintf("SELECT 'pro' WHERE 1 / ($1 <> '%s')::int = 1", bad.Hex())
	sources := []policy.Source{sqlplans.New(openPooled(t), query), sqlplans.New(openPooled(t), query), sqlplans.New(openPooled(t), query)}
	for round := range 3 {
		for i, source := range sources {
			if got, _, err := source.Lookup(t.Context(), good); got.Plan != "pro" {
				t.Errorf("round %d, program %d: %+v, %v", round, i, got, err)
			}
			if _, _, err := source.Lookup(t.Context(), bad); !strings.Contains(fmt.Sprint(err), "division by zero") {
				t.Errorf("round %d, program %d: %v", round, i, err)
			}
		}
	}
}
