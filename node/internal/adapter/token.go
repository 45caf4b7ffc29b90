package adapter

import (
	"encoding/base64"
	"strings"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// usualSchemes has authentication schemes as they are usually written: the commonest,
// and those that are not one capital and then small letters.
var usualSchemes = [...]string{
	"Basic", "Token", "ApiKey", "Api-Key", "JWT", "OAuth", "DPoP", "NTLM", "SSWS", "GNAP", "HOBA", "HMAC", "MAC",
	"PrivateToken", "SCRAM-SHA-1", "SCRAM-SHA-256", "vapid", "AWS", "AWS4-HMAC-SHA256", "HMAC-SHA256",
	"SharedKey", "SharedKeyLite", "SharedAccessSignature", "GenieKey", "Client-ID", "DeepL-Auth-Key",
}

// Token reads a value of the policy's token header. Any scheme but Bearer stays part of
// the token. Servers ignore a scheme's case and the spaces after it, so it is put in its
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
	scheme = usualScheme(scheme)
	if scheme == "Basic" {
		credentials = usualBase64(credentials)
	}
	if value == scheme+" "+credentials || listed(p, value) {
		return value
	}
	return scheme + " " + credentials
}

func usualScheme(scheme string) string {
	for _, usual := range &usualSchemes {
		if strings.EqualFold(scheme, usual) {
			return usual
		}
	}
	return strings.ToUpper(scheme[:1]) + strings.ToLower(scheme[1:])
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
