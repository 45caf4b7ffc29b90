package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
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

// place is the path to a value, which ties a fault that a checker finds to its line
// in a file. It may hold a token, so it is never printed.
type place string

const top place = ""

func (p place) key(name string) place { return p + "\x00" + place(name) }
func (p place) item(i int) place      { return p.key(strconv.Itoa(i)) }

// lineIn returns the line of p in a document that has decoded, or else that of the
// nearest value around it.
func (p place) lineIn(n *yaml.Node) (line int) {
	var d decoder
	for _, step := range strings.Split(string(p), "\x00")[1:] {
		switch n.Kind {
		case yaml.SequenceNode:
			i, err := strconv.Atoi(step)
			if err != nil || i >= len(n.Content) {
				return line
			}
			line, n = n.Content[i].Line, resolve(n.Content[i])
		case yaml.MappingNode:
			entries := d.entries(value{node: n}, "", 0)
			i := slices.IndexFunc(entries, func(e entry) bool { return spells(e.key.Value, step) })
			if i < 0 {
				return line
			}
			line, n = entries[i].key.Line, entries[i].node
		default:
			return line
		}
	}
	return line
}
