// Package sqlplans finds a token's plan with your own SQL query.
//
// It imports no driver and caches nothing: a node puts its own cache, with
// caps on lookups, in front of any plan source.
package sqlplans

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// New returns a source that runs query on db, which stays the caller's to close.
//
// The query takes one parameter, the token's SHA-256 as 64 lower-case
// hexadecimal digits. It selects either one column, the plan, or two, the
// client and then the plan. No row means that the token is unknown. A NULL
// client makes the token its own client, and a NULL plan means the default
// plan. Rows that disagree are an error.
func New(db *sql.DB, query string) policy.Source {
	return source{db: db, query: query}
}

type source struct {
	db    *sql.DB
	query string
}

func (s source) Lookup(ctx context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
	rows, err := s.db.QueryContext(ctx, s.query, token.Hex())
	if err != nil {
		return policy.Account{}, false, fmt.Errorf("plans query: %w", err)
	}
	account, found, err := readAccount(rows)
	if err = errors.Join(err, rows.Close()); err != nil {
		return policy.Account{}, false, fmt.Errorf("plans query: %w", err)
	}
	return account, found, nil
}

func readAccount(rows *sql.Rows) (account policy.Account, found bool, err error) {
	columns, err := rows.Columns()
	if err != nil {
		return account, false, err
	}
	var client, plan sql.NullString
	var scan func() error
	switch len(columns) {
	case 1:
		scan = func() error { return rows.Scan(&plan) }
	case 2:
		scan = func() error { return rows.Scan(&client, &plan) }
	default:
		return account, false, fmt.Errorf("it selects %d columns %q; select one (plan) or two (client, plan)", len(columns), columns)
	}
	for rows.Next() {
		if err := scan(); err != nil {
			return account, false, err
		}
		// A CHAR(n) column pads its values with spaces.
		row := policy.Account{Client: strings.TrimRight(client.String, " "), Plan: strings.TrimRight(plan.String, " ")}
		if found && row != account {
			return account, false, errors.New("it gives different rows for one token; choose one with ORDER BY and LIMIT 1")
		}
		account, found = row, true
	}
	return account, found, rows.Err()
}
