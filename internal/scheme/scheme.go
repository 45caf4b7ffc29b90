// Package scheme reads the authentication scheme at the start of a token.
package scheme

import (
	"encoding/base64"
	"strings"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// knownSchemes has authentication schemes as they are usually written, the commonest first.
var knownSchemes = []string{
	"Basic", "Token", "ApiKey", "Api-Key", "JWT", "OAuth", "DPoP", "Digest", "Negotiate", "NTLM", "Bot", "Key",
	"Signature", "Hawk", "Mutual", "Concealed", "SSWS", "GNAP", "HOBA", "HMAC", "MAC", "PrivateToken",
	"SCRAM-SHA-1", "SCRAM-SHA-256", "vapid", "AWS", "AWS4-HMAC-SHA256", "HMAC-SHA256",
	"SharedKey", "SharedKeyLite", "SharedAccessSignature", "GenieKey", "Client-ID", "DeepL-Auth-Key",
}

// spellings has those given to Register, the latest first, and then knownSchemes.
var spellings atomic.Pointer[[]string]

func init() { spellings.Store(&knownSchemes) }

// Register makes a spelling the usual one of its scheme.
func Register(spelling string) {
	for done := false; !done; {
		earlier := spellings.Load()
		all := append([]string{spelling}, *earlier...)
		done = spellings.CompareAndSwap(earlier, &all)
	}
}

// Token returns the token in a value of a token header. Any scheme but Bearer stays part
// of it, as it was sent.
func Token(value string) string {
	// HTTP/2 keeps the space around a value, which the next hop drops.
	value = strings.TrimSpace(value)
	if scheme, credentials := split(value); strings.EqualFold(scheme, "Bearer") {
		return credentials
	}
	return value
}

// split returns the whole as the scheme if there is no second word.
func split(value string) (scheme, credentials string) {
	end := strings.IndexByte(value, ' ')
	if end < 0 {
		end = len(value)
	}
	if tab := strings.IndexByte(value[:end], '\t'); tab >= 0 {
		end = tab
	}
	return value[:end], strings.TrimSpace(value[end:])
}

// Usual returns a token in its usual spelling. Servers ignore a scheme's case and the
// spaces after it, so each spelling would otherwise have an allowance.
func Usual(p *compiled.Policy, value string) string {
	scheme, credentials := split(value)
	// In a header such as X-API-Key, a first word is part of the secret.
	if scheme == "" || credentials == "" || !strings.HasSuffix(p.Clients.TokenHeader, "Authorization") {
		return value
	}
	usual, known := usualScheme(scheme)
	if strings.EqualFold(usual, "Basic") {
		credentials = usualBase64(credentials)
	}
	if known && value == usual+" "+credentials || listed(p, value) {
		return value
	}
	if known {
		return usual + " " + credentials
	}
	// Any spelling of an unknown scheme may be the one whose digest is stored, so its
	// case changes only to one that the policy lists.
	lower, upper := strings.ToLower(scheme), strings.ToUpper(scheme)
	for _, guess := range [...]string{scheme, upper[:1] + lower[1:], lower, upper} {
		if token := guess + " " + credentials; token != value && listed(p, token) {
			return token
		}
	}
	return scheme + " " + credentials
}

// Digest returns the digest of a token in its usual spelling.
func Digest(p *compiled.Policy, token string) policy.TokenDigest {
	return policy.DigestToken(Usual(p, token))
}

func usualScheme(scheme string) (usual string, known bool) {
	for _, spelling := range *spellings.Load() {
		if strings.EqualFold(spelling, scheme) {
			return spelling, true
		}
	}
	return scheme, false
}

// usualBase64 mends the padding and the spare bits of the last group, which many
// decoders ignore.
func usualBase64(text string) string {
	digits := strings.TrimRight(text, "=")
	whole := len(digits) / 4 * 4
	var decoded [3]byte
	n, err := base64.RawStdEncoding.Decode(decoded[:], []byte(digits[whole:]))
	if err != nil {
		return text
	}
	var room [4]byte
	last := base64.StdEncoding.AppendEncode(room[:0], decoded[:n])
	if text[whole:] == string(last) {
		return text
	}
	return digits[:whole] + string(last)
}

// listed reports whether the policy names a token in just this spelling. It may have
// only the digest, which no other spelling would match.
func listed(p *compiled.Policy, token string) bool {
	digest := policy.DigestToken(token)
	_, found := p.Account(digest)
	found = found || p.Exemptions.Token(digest)
	for i := 0; i < len(p.Limits) && !found; i++ {
		l := p.Limits[i]
		_, found = l.TokenOverride(digest)
		found = found || l.Exemptions.Token(digest)
	}
	return found
}
