package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/textfile"
)

// shortestSecret is the specification's, in bytes.
const shortestSecret = 24

// Secrets sign a post, each of them, so that a receiver can change from one to the next.
type Secrets [][]byte

// ReadSecrets reads a file with one secret a line. With no file there are none.
func ReadSecrets(file string) (secrets Secrets, err error) {
	if file == "" {
		return nil, nil
	}
	content, err := textfile.Load(file)
	if err != nil {
		return nil, fmt.Errorf("-notify-secret-file: %w", err)
	}
	const remedy = "put whsec_ and the output of openssl rand -base64 32 on one line"
	for i, text := range strings.Fields(content) {
		secret, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, "whsec_"))
		if err != nil || len(secret) < shortestSecret {
			return nil, fmt.Errorf("-notify-secret-file %q: secret %d is not the base64 of %d bytes or more: %s", file, i+1, shortestSecret, remedy)
		}
		secrets = append(secrets, secret)
	}
	if len(secrets) == 0 {
		return nil, fmt.Errorf("-notify-secret-file %q is empty: %s", file, remedy)
	}
	return secrets, nil
}

// sign returns the value of the header webhook-signature.
func (secrets Secrets) sign(id, timestamp string, body []byte) string {
	var signatures []string
	for _, secret := range secrets {
		sum := mac(secret, id+"."+timestamp+"."+string(body))
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(sum))
	}
	return strings.Join(signatures, " ")
}

// keyed returns what only a holder of the first secret can tell from a digest, or "" if
// there is no secret.
func (secrets Secrets) keyed(digest string) string {
	if len(secrets) == 0 {
		return ""
	}
	return hex.EncodeToString(mac(secrets[0], digest))
}

func mac(secret []byte, text string) []byte {
	h := hmac.New(sha256.New, secret)
	h.Write([]byte(text))
	return h.Sum(nil)
}
