// Package sqlplans finds a token's plan with your own SQL query.
//
// It imports no driver and caches nothing: a node puts its own cache, with
// caps on lookups, in front of any plan source.
package sqlplans

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// New returns a source that runs query on db, which stays the caller's to close.
//
// The query takes one parameter, the token's SHA-256 as 64 lower-case
// hexadecimal digits. It selects one column, the plan; or two, the client and
// then the plan; or those two and a third named terms, which holds JSON such as
// {"api": {"rate": "600/min"}}. No row means that the token is unknown. A NULL
// client makes the token its own client, and a NULL plan means the default
// plan. Rows that disagree are an error.
//
// The source is also a [policy.ContractSource].
func New(db *sql.DB, query string) policy.Source {
	return source{db: db, query: query}
}

// maxTerms bounds the JSON of one row, as a cache holds many.
const maxTerms = 64 << 10

type source struct {
	db    *sql.DB
	query string
}

func (s source) Lookup(ctx context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
	c, found, err := s.LookupContract(ctx, token)
	return c.Account, found, err
}

func (s source) LookupContract(ctx context.Context, token policy.TokenDigest) (policy.Contract, bool, error) {
	contract, found, err := s.read(ctx, token)
	if err != nil {
		return policy.Contract{}, false, fmt.Errorf("plans query: %w", err)
	}
	return contract, found, nil
}

func (s source) read(ctx context.Context, token policy.TokenDigest) (contract policy.Contract, found bool, err error) {
	rows, err := s.db.QueryContext(ctx, s.query, token.Hex())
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
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return contract, false, err
		}
		// A CHAR(n) column pads its values with spaces.
		row := policy.Contract{Account: policy.Account{Client: strings.TrimRight(client.String, " "), Plan: strings.TrimRight(plan.String, " ")}}
		row.Terms, err = parseTerms(terms.String)
		if err != nil {
			return contract, false, fmt.Errorf("the terms of client %q: %w", row.Client, err)
		}
		if found && (row.Account != contract.Account || !maps.Equal(row.Terms, contract.Terms)) {
			return contract, false, errors.New("it gives different rows for one token; choose one with ORDER BY and LIMIT 1")
		}
		contract, found = row, true
	}
	return contract, found, rows.Err()
}

// parseTerms leaves out a limit whose terms are all NULL.
func parseTerms(text string) (map[string]policy.Terms, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var byLimit map[string]json.RawMessage
	if len(text) > maxTerms || json.Unmarshal([]byte(text), &byLimit) != nil {
		return nil, errors.New(`expected a JSON object of at most 64 KiB, keyed by limit, such as {"api": {"rate": "600/min"}}`)
	}
	all := map[string]policy.Terms{}
	for limit, raw := range byLimit {
		var terms policy.Terms
		if err := json.Unmarshal(raw, &terms); err != nil {
			return nil, fmt.Errorf("limit %q: %w", limit, err)
		}
		if terms != (policy.Terms{}) {
			all[limit] = terms
		}
	}
	return all, nil
}
