// Package wording judges the text that users write, and quotes it back in errors.
package wording

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsPlain reports whether text is not empty, has no control character, and has no space at either end.
func IsPlain(text string) bool {
	return text != "" && text == strings.TrimSpace(text) && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// IsWord reports whether text can be the name of a header or a method.
func IsWord(text string) bool {
	return text != "" && IsASCII(text) && !strings.ContainsAny(text, ` "(),/:;<=>?@[\]{}`)
}

// IsASCII reports whether text is printable ASCII.
func IsASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// Fold gives one spelling to token_bucket, Token Bucket and token-bucket.
func Fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == ' ' {
			return '-'
		}
		return r
	}, strings.ToLower(strings.TrimSpace(word)))
}

const maxQuoted = 80

// Quote makes a user's text safe and short enough for a terminal or a log.
func Quote(text string) string {
	if len(text) > maxQuoted {
		return strconv.Quote(text[:maxQuoted]) + "..."
	}
	return strconv.Quote(text)
}

// Choices says what to write in place of word.
func Choices(word string, valid []string) string {
	expected := "expected one of " + strings.Join(valid, ", ")
	if near := Nearest(word, valid); near != "" {
		return fmt.Sprintf("did you mean %q? (%s)", near, expected)
	}
	return expected
}

// Nearest returns the entry of valid that word is probably a slip for, or "".
func Nearest(word string, valid []string) string {
	if len(word) > maxQuoted {
		return ""
	}
	best, least := "", min(2, 1+len(word)/5)+1
	for _, v := range valid {
		if d := edits(Fold(word), Fold(v)); d < least {
			best, least = v, d
		}
	}
	return best
}

// edits counts the insertions, deletions, changes and swaps that turn a into b.
func edits(a, b string) int {
	older, prev, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range prev {
		prev[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			change := prev[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, prev[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, prev, row = prev, row, older
	}
	return prev[len(b)]
}
