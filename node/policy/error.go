package policy

import (
	"fmt"
	"strconv"
	"strings"
)

// Error says why a policy is refused. It never holds a token.
type Error struct {
	// File is the path given to [Load], or "".
	File string
	// Line counts from 1. It is 0 for a policy in code, and for a fault of the whole file.
	Line int
	// Cause says what is wrong and what to write instead.
	Cause string
}

func (e *Error) Error() string {
	text := e.Cause
	if e.Line > 0 {
		text = fmt.Sprintf("line %d: %s", e.Line, text)
	}
	if e.File != "" {
		return fmt.Sprintf("policy %q: %s", e.File, text)
	}
	return text
}

// place is the path to a value, which ties a fault found by Compile to a line
// found by Parse. It may hold a token, so it is never printed.
type place string

const top place = ""

func (p place) key(name string) place { return p + "\x00" + place(name) }
func (p place) item(i int) place      { return p.key(strconv.Itoa(i)) }

type lines map[place]int

// find returns the line of p, or of the nearest value around it.
func (l lines) find(p place) int {
	for ; p != top; p = p[:strings.LastIndexByte(string(p), 0)] {
		if line, ok := l[p]; ok {
			return line
		}
	}
	return 0
}

const maxQuoted = 80

// quote makes a user's text safe and short enough for a terminal or a log.
func quote(text string) string {
	if len(text) > maxQuoted {
		return strconv.Quote(text[:maxQuoted]) + "..."
	}
	return strconv.Quote(text)
}

// choices says what to write in place of word.
func choices(word string, valid []string) string {
	expected := "expected one of " + strings.Join(valid, ", ")
	if near := nearest(word, valid); near != "" {
		return fmt.Sprintf("did you mean %q? (%s)", near, expected)
	}
	return expected
}

// nearest returns the entry of valid that word is probably a slip for, or "".
func nearest(word string, valid []string) string {
	if len(word) > maxQuoted {
		return ""
	}
	best, least := "", min(2, 1+len(word)/5)+1
	for _, v := range valid {
		if d := edits(fold(word), fold(v)); d < least {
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
