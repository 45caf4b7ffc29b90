package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/textfile"
)

// ReadToken returns the client's token in a file, or on standard input for "-".
func (std IO) ReadToken(file string) (string, error) {
	in, err := std.Open(file)
	if err != nil {
		// The name is left out, in case the token was given in its place.
		return "", fmt.Errorf("-token-file: %w", errors.Unwrap(err))
	}
	defer in.Close()
	text, err := textfile.Read(in)
	if err != nil {
		return "", fmt.Errorf("-token-file: %w", err)
	}
	token := strings.TrimSpace(text)
	if token == "" || strings.ContainsAny(token, "\r\n\x00") {
		return "", errors.New("-token-file must hold one token, on one line")
	}
	return token, nil
}
