package sqlplans_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"

	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sqlplans"
)

func ExampleNew() {
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = db.Close() }()

	// A service sets this as the Plans of its node.Config.
	plans := sqlplans.New(db, "SELECT account_id, plan FROM api_keys WHERE token_sha256 = $1")

	fmt.Println(plans.Lookup(context.Background(), policy.DigestToken("tok-acme-1")))
}
