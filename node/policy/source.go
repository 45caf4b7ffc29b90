package policy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
)

// ErrBadAccount is for a [Source] to wrap when it works, but what it holds for one token is
// faulty. A node logs and counts that as a mistake, not as an outage. If the source also
// reports the token as found, the node uses what came with the error.
var ErrBadAccount = errors.New("faulty account")

// Account is who a token belongs to and the plan they are on.
type Account struct {
	// Client names the owner, so that all of an owner's tokens share one
	// limit. If it is empty, the token is its own client.
	Client string `yaml:"client,omitempty"`
	// Plan names the plan. If it is empty, the default plan applies.
	Plan string `yaml:"plan,omitempty"`
}

// TokenDigest is the SHA-256 of a token. It stands in for the token
// everywhere, because tokens are never stored, sent or logged.
type TokenDigest [sha256.Size]byte

// DigestToken returns the digest of token. It allocates nothing for tokens of
// up to 256 bytes.
func DigestToken(token string) TokenDigest {
	var buf [256]byte
	return sha256.Sum256(append(buf[:0], token...))
}

// Hex returns the digest as 64 lower-case hexadecimal digits.
func (d TokenDigest) Hex() string {
	return hex.EncodeToString(d[:])
}

// Source finds the account that a token belongs to, typically in a database.
// A node caches the answers and calls Lookup from several goroutines at once.
type Source interface {
	// Lookup reports found as false, with no error, for a token that belongs
	// to no one. An error means that the source cannot tell, and the node
	// keeps its last answer. Lookup should return soon after ctx ends.
	Lookup(ctx context.Context, token TokenDigest) (acct Account, found bool, err error)
}

// SourceFunc makes a [Source] of a function.
type SourceFunc func(ctx context.Context, token TokenDigest) (acct Account, found bool, err error)

// Lookup calls f.
func (f SourceFunc) Lookup(ctx context.Context, token TokenDigest) (acct Account, found bool, err error) {
	return f(ctx, token)
}

// Contract is an account, and the terms agreed with its owner.
type Contract struct {
	Account
	// Terms is keyed by the name of a limit. It goes before the policy's
	// overrides and plans, field by field.
	Terms map[string]Terms
}

// ContractSource is a [Source] that also gives terms. A node calls
// LookupContract in place of Lookup, under the same rules.
type ContractSource interface {
	Source
	LookupContract(ctx context.Context, token TokenDigest) (c Contract, found bool, err error)
}

// ContractFunc makes a [ContractSource] of a function.
type ContractFunc func(ctx context.Context, token TokenDigest) (c Contract, found bool, err error)

// LookupContract calls f.
func (f ContractFunc) LookupContract(ctx context.Context, token TokenDigest) (c Contract, found bool, err error) {
	return f(ctx, token)
}

// Lookup calls f, and drops the terms.
func (f ContractFunc) Lookup(ctx context.Context, token TokenDigest) (acct Account, found bool, err error) {
	c, found, err := f(ctx, token)
	return c.Account, found, err
}
