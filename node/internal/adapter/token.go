package adapter

import (
	"encoding/base64"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// knownSchemes has authentication schemes as they are usually written, the commonest first.
var knownSchemes = [...]string{
	"Basic", "Token", "ApiKey", "Api-Key", "JWT", "OAuth", "DPoP", "Digest", "Negotiate", "NTLM", "Bot", "Key",
	"Signature", "Hawk", "Mutual", "Concealed", "SSWS", "GNAP", "HOBA", "HMAC", "MAC", "PrivateToken",
	"SCRAM-SHA-1", "SCRAM-SHA-256", "vapid", "AWS", "AWS4-HMAC-SHA256", "HMAC-SHA256",
	"SharedKey", "SharedKeyLite", "SharedAccessSignature", "GenieKey", "Client-ID", "DeepL-Auth-Key",
}

// ownSchemes has the spellings given to RegisterScheme, the latest first.
var ownSchemes struct {
	writing sync.Mutex
	all     atomic.Pointer[[]string]
}

// RegisterScheme makes a spelling the usual one of its scheme.
func RegisterScheme(spelling string) {
	ownSchemes.writing.Lock()
	defer ownSchemes.writing.Unlock()
	all := []string{spelling}
	if earlier := ownSchemes.all.Load(); earlier != nil {
		all = append(all, *earlier...)
	}
	ownSchemes.all.Store(&all)
}

// Token reads a value of the policy's token header. Any scheme but Bearer stays part of
// the token. Servers ignore a scheme's case and the spaces after it, so a known one is put in its
// usual spelling, or each spelling would have an allowance.
func Token(p *policy.Compiled, value string) string {
	// HTTP/2 keeps the space around a value, which the next hop drops.
	value = strings.TrimSpace(value)
	end := 0
	for end < len(value) && value[end] != ' ' && value[end] != '\t' {
		end++
	}
	scheme, credentials := value[:end], strings.TrimSpace(value[end:])
	if strings.EqualFold(scheme, "Bearer") {
		return credentials
	}
	// In a header such as X-API-Key, a first word is part of the secret.
	if credentials == "" || !strings.HasSuffix(p.TokenHeader(), "Authorization") {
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

func usualScheme(scheme string) (usual string, known bool) {
	same := func(spelling string) bool { return strings.EqualFold(spelling, scheme) }
	if own := ownSchemes.all.Load(); own != nil {
		if i := slices.IndexFunc(*own, same); i >= 0 {
			return (*own)[i], true
		}
	}
	if i := slices.IndexFunc(knownSchemes[:], same); i >= 0 {
		return knownSchemes[i], true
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
func listed(p *policy.Compiled, token string) bool {
	digest := policy.DigestToken(token)
	_, found := p.Account(digest)
	found = found || p.Exempt().Token(digest)
	for i := 0; i < p.NumLimits() && !found; i++ {
		l := p.Limit(i)
		_, found = l.TokenOverride(digest)
		found = found || l.Exempt().Token(digest)
	}
	return found
}
