package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

const maxToken = 64 << 10

// ReadToken returns the client's token in a file, or on standard input for "-".
func (std IO) ReadToken(file string) (string, error) {
	in, err := std.Open(file)
	if err != nil {
		// The name is left out, in case the token was given in its place.
		return "", fmt.Errorf("-token-file: %w", errors.Unwrap(err))
	}
	defer in.Close()
	data, err := io.ReadAll(io.LimitReader(in, maxToken+1))
	if err != nil {
		return "", fmt.Errorf("-token-file: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if token == "" || len(data) > maxToken || strings.ContainsAny(token, "\r\n\x00") {
		return "", errors.New("-token-file must hold one token, on one line of UTF-8, of at most 64 KiB")
	}
	return token, nil
}
