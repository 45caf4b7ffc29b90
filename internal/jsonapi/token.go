package jsonapi

import (
	"fmt"
	"io"
	"os"
	"strings"
)

const maxToken = 4096

// ReadToken returns the token in a file, without the space around it. Its errors name
// the flag that gave the file.
func ReadToken(flag, file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxToken+1))
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	switch {
	case token == "":
		return "", fmt.Errorf("%s %q is empty: put a secret in it, such as the output of openssl rand -hex 32", flag, file)
	case len(data) > maxToken || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", fmt.Errorf("%s %q: expected one line of at most %d printable ASCII characters", flag, file, maxToken)
	}
	return token, nil
}
