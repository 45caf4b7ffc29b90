package jsonapi

import (
	"fmt"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/textfile"
	"github.com/gossiplimit/gossiplimit/internal/wording"
)

const maxToken = 4096

// ReadToken returns the token in a file, without the space around it. Its errors name
// the flag that gave the file.
func ReadToken(flag, file string) (string, error) {
	text, err := textfile.Load(file)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	token := strings.TrimSpace(text)
	switch {
	case token == "":
		return "", fmt.Errorf("%s %q is empty: put a secret in it, such as the output of openssl rand -hex 32", flag, file)
	case len(text) > maxToken || !wording.IsASCII(token):
		return "", fmt.Errorf("%s %q: expected one line of at most %d printable ASCII characters", flag, file, maxToken)
	}
	return token, nil
}
