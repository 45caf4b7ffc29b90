package cli

import (
	"errors"
	"io"
	"os"
	"strings"
)

const maxToken = 64 << 10

// ReadToken returns the client's token in a file, or on standard input for "-".
func ReadToken(file string, in io.Reader) (string, error) {
	if file != "-" {
		f, err := os.Open(file)
		if err != nil {
			// The name is left out, in case the token was given in its place.
			return "", errors.Unwrap(err)
		}
		defer f.Close()
		in = f
	}
	data, err := io.ReadAll(io.LimitReader(in, maxToken+1))
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if token == "" || len(data) > maxToken || strings.ContainsAny(token, "\r\n\x00") {
		return "", errors.New("it must hold one token, on one line of UTF-8, of at most 64 KiB")
	}
	return token, nil
}
