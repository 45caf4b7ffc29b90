package admin

import (
	"fmt"
	"io"
	"os"
	"strings"
)

const maxToken = 4096

// ReadToken returns the token in a file as the handler reads it, without the space
// around it. It is for the API's clients.
func ReadToken(file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", fmt.Errorf("-admin-token-file: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxToken+1))
	if err != nil {
		return "", fmt.Errorf("-admin-token-file: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	switch {
	case token == "":
		return "", fmt.Errorf("-admin-token-file %q is empty: put a secret in it, such as the output of openssl rand -hex 32", file)
	case len(data) > maxToken || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", fmt.Errorf("-admin-token-file %q: expected one line of at most %d printable ASCII characters", file, maxToken)
	}
	return token, nil
}
