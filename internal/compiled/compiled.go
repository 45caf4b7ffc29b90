// Package compiled holds a valid policy, indexed for use on every request.
package compiled

import (
	"context"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// The parts of a compiled policy.
type (
	Policy        = policy.Compiled
	Limit         = policy.CompiledLimit
	Tier          = policy.Tier
	Hit           = policy.Hit
	Route         = policy.Route
	Exemptions    = policy.Exemptions
	Dimension     = policy.Dimension
	DimensionKind = policy.DimensionKind
	StatusEffect  = policy.StatusEffect
	TermsTable    = policy.TermsTable
)

// Their constants.
const (
	DimensionGlobal = policy.DimensionGlobal
	DimensionClient = policy.DimensionClient
	DimensionToken  = policy.DimensionToken
	DimensionIP     = policy.DimensionIP
	DimensionHost   = policy.DimensionHost
	DimensionHeader = policy.DimensionHeader
	DimensionAttr   = policy.DimensionAttr
	DimensionQuery  = policy.DimensionQuery
	DimensionCookie = policy.DimensionCookie
	DimensionParam  = policy.DimensionParam
	StatusCounts    = policy.StatusCounts
	StatusGivesBack = policy.StatusGivesBack
	StatusResets    = policy.StatusResets
	Lease           = policy.Lease
)

// Compile validates p and indexes it.
func Compile(p *policy.Policy) (*Policy, error) { return p.Compile() }

// AlgorithmOf returns the algorithm of a limit that has only these terms.
func AlgorithmOf(t policy.Terms) bucket.Algorithm { return t.Algorithm() }

// BanLength returns how long a ban lasts that begins a time after the key's last one ended.
func BanLength(b policy.Ban, last, after time.Duration) time.Duration { return b.Length(last, after) }

// HeaderOf returns the name given to [policy.ByHeader], or "".
func HeaderOf(by policy.By) string { return by.Header() }

// NewTermsTable copies terms that are keyed by the name of a limit.
func NewTermsTable(terms map[string]policy.Terms) TermsTable { return policy.NewTermsTable(terms) }

// LookupContract asks a source for a token's contract.
func LookupContract(ctx context.Context, source policy.Source, token policy.TokenDigest) (policy.Contract, bool, error) {
	return policy.LookupContract(ctx, source, token)
}
