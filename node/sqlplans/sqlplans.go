// Package sqlplans finds a token's plan with your own SQL query.
//
// It imports no driver and caches nothing: a node puts its own cache, with
// caps on lookups, in front of any plan source.
package sqlplans

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// New returns a source that runs query on db, which stays the caller's to close.
//
// The query takes one parameter, the token's SHA-256 as 64 lower-case
// hexadecimal digits. It selects one column, the plan; or two, the client and
// then the plan; or those two and a third named terms, which holds JSON such as
// {"api": {"rate": "600/min"}}. No row means that the token is unknown. A NULL
// client makes the token its own client, and a NULL plan means the default
// plan. Rows that disagree are a [policy.ErrBadAccount]. So are terms that cannot
// be read, which come with the account and the rest of its terms.
//
// It works through a pooler such as PgBouncer in transaction mode.
//
// The source is also a [policy.ContractSource].
func New(db *sql.DB, query string) policy.Source {
	return &source{db: db, query: query}
}

// maxTerms bounds the JSON of one row, as a cache holds many.
const maxTerms = 64 << 10

type source struct {
	db    *sql.DB
	query string
	// pooled is set once a prepared statement has turned out to be on another connection.
	pooled atomic.Bool
}

func (s *source) Lookup(ctx context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
	c, found, err := s.LookupContract(ctx, token)
	return c.Account, found, err
}

func (s *source) LookupContract(ctx context.Context, token policy.TokenDigest) (contract policy.Contract, found bool, err error) {
	pooled := s.pooled.Load()
	if !pooled {
		contract, found, err = read(s.db.QueryContext(ctx, s.query, token.Hex()))
	}
	if pooled || lostStatement(err) {
		s.pooled.Store(true)
		contract, found, err = s.readInTransaction(ctx, token)
	}
	if err != nil {
		err = fmt.Errorf("plans query: %w", err)
	}
	return contract, found, err
}

// lostStatement reports whether PostgreSQL has a prepared statement that the driver does not
// expect, or lacks one that it does. Both come of a pooler that swaps the server's connection.
func lostStatement(err error) bool {
	const duplicate, missing = "42P05", "26000"
	var fault interface{ SQLState() string }
	return errors.As(err, &fault) && (fault.SQLState() == duplicate || fault.SQLState() == missing)
}

// readInTransaction prepares, runs and drops the statement while a pooler must keep to one
// connection. That takes five round trips in place of one.
func (s *source) readInTransaction(ctx context.Context, token policy.TokenDigest) (policy.Contract, bool, error) {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return policy.Contract{}, false, err
	}
	defer func() { _ = tx.Commit() }() // the answer has been read, whatever comes of this
	statement, err := tx.PrepareContext(ctx, s.query)
	if err != nil {
		return policy.Contract{}, false, err
	}
	defer statement.Close()
	return read(statement.QueryContext(ctx, token.Hex()))
}

// read takes the results of the query.
func read(rows *sql.Rows, err error) (contract policy.Contract, found bool, _ error) {
	if err != nil {
		return contract, false, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return contract, false, err
	}
	var client, plan, terms sql.NullString
	var into []any
	switch {
	case len(columns) == 1:
		into = []any{&plan}
	case len(columns) == 2:
		into = []any{&client, &plan}
	case len(columns) == 3 && strings.EqualFold(columns[2], "terms"):
		// The name keeps a SELECT * from passing for this form.
		into = []any{&client, &plan, &terms}
	default:
		return contract, false, fmt.Errorf("it selects %d columns %q; select one (plan), two (client, plan), or those and a third named terms", len(columns), columns)
	}
	var unreadable error
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return policy.Contract{}, false, err
		}
		// A CHAR(n) column pads its values with spaces.
		row := policy.Contract{Account: policy.Account{Client: strings.TrimRight(client.String, " "), Plan: strings.TrimRight(plan.String, " ")}}
		row.Terms, err = parseTerms(terms.String)
		if err != nil {
			unreadable = fmt.Errorf("%w: client %q: %w", policy.ErrBadAccount, row.Client, err)
		}
		if found && (row.Account != contract.Account || !maps.Equal(row.Terms, contract.Terms)) {
			return policy.Contract{}, false, fmt.Errorf("%w: different rows for one token; choose one with ORDER BY and LIMIT 1", policy.ErrBadAccount)
		}
		contract, found = row, true
	}
	if err := rows.Err(); err != nil {
		return policy.Contract{}, false, err
	}
	return contract, found, unreadable
}

// parseTerms leaves out a limit whose terms are all NULL, or cannot be read. The error is
// that of the first such.
func parseTerms(text string) (_ map[string]policy.Terms, unreadable error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var byLimit map[string]json.RawMessage
	if len(text) > maxTerms || json.Unmarshal([]byte(text), &byLimit) != nil {
		return nil, errors.New(`terms are a JSON object of at most 64 KiB, keyed by limit, such as {"api": {"rate": "600/min"}}`)
	}
	all := map[string]policy.Terms{}
	for _, limit := range slices.Sorted(maps.Keys(byLimit)) {
		var terms policy.Terms
		if err := json.Unmarshal(byLimit[limit], &terms); err != nil {
			unreadable = cmp.Or(unreadable, fmt.Errorf("limit %q: %w", limit, err))
		} else if terms != (policy.Terms{}) {
			all[limit] = terms
		}
	}
	return all, unreadable
}
