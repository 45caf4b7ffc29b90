package compiled

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// LookupContract asks a source for a token's contract, which has no terms unless the
// source is a [policy.ContractSource].
func LookupContract(ctx context.Context, source policy.Source, token policy.TokenDigest) (c policy.Contract, found bool, err error) {
	if contracts, ok := source.(policy.ContractSource); ok {
		return contracts.LookupContract(ctx, token)
	}
	c.Account, found, err = source.Lookup(ctx, token)
	return c, found, err
}

// TermsTable holds the terms of a [policy.Contract] in far less memory than a map. It
// never changes. The zero table is empty.
type TermsTable struct{ rows []termsRow }

type termsRow struct {
	limit string
	terms policy.Terms
}

// NewTermsTable copies terms that are keyed by the name of a limit.
func NewTermsTable(terms map[string]policy.Terms) TermsTable {
	rows := slices.Grow([]termsRow(nil), len(terms))
	for _, limit := range slices.Sorted(maps.Keys(terms)) {
		rows = append(rows, termsRow{limit, terms[limit]})
	}
	return TermsTable{rows}
}

// Len returns how many limits have terms.
func (t TermsTable) Len() int { return len(t.rows) }

// For returns a limit's terms, or the zero Terms.
func (t TermsTable) For(limit string) policy.Terms {
	i, found := slices.BinarySearchFunc(t.rows, limit, func(r termsRow, limit string) int { return strings.Compare(r.limit, limit) })
	if !found {
		return policy.Terms{}
	}
	return t.rows[i].terms
}

// All yields each limit's name and terms, in order of name.
func (t TermsTable) All() iter.Seq2[string, policy.Terms] {
	return func(yield func(string, policy.Terms) bool) {
		for _, r := range t.rows {
			if !yield(r.limit, r.terms) {
				return
			}
		}
	}
}
