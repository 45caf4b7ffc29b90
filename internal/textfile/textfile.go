// Package textfile reads the small files in which people keep tokens, keys and lists.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decoded returns r as UTF-8, without its byte-order mark. Some editors and shells write UTF-16.
func Decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns the text in r, or an error if that is over 64 KiB.
func Read(r io.Reader) (string, error) {
	const most = 64 << 10
	text, err := io.ReadAll(io.LimitReader(Decoded(r), most+1))
	if len(text) > most {
		return "", fmt.Errorf("larger than %d KiB", most>>10)
	}
	return string(text), err
}

// Load is [Read] for a file.
func Load(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return Read(f)
}
