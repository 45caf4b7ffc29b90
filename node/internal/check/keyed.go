package check

import (
	"crypto/hmac"
	"crypto/sha256"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// SetSalt gives these Rules, and all that follow them, the secret for Keyed.
func (r *Rules) SetSalt(secret []byte) { r.salt.Store(&secret) }

// Keyed returns what may be shown of a digest, or of a key that is made from one. A token
// may be a password, and its plain digest would let whoever reads a log try guesses.
func (r *Rules) Keyed(digest store.Key) store.Key {
	mac := hmac.New(sha256.New, *r.salt.Load())
	mac.Write(digest[:])
	return store.Key(mac.Sum(nil))
}
