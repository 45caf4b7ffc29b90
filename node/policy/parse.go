package policy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Load reads and parses a policy file.
func Load(path string) (*Policy, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	p, err := Parse(data)
	if fault, ok := errors.AsType[*Error](err); ok {
		fault.File = path
	}
	return p, err
}

// Parse reads a policy from YAML or JSON, and refuses whatever [Policy.Canonical]
// would, with its line. It leaves one check to [Policy.Marshal]: that the policy is
// still not too large once its tokens are hashed. An error is an [*Error].
func Parse(data []byte) (*Policy, error) {
	if err := checkSize(data); err != nil {
		return nil, err
	}
	root, err := document(withYAMLEscapes(data))
	if err != nil {
		return nil, err
	}
	var d decoder
	d.weigh(root, 0, map[*yaml.Node]int{})
	p := d.policy(value{root, "the policy"})
	if d.err != nil {
		return nil, d.err
	}
	var c checker
	c.policy(p)
	if c.err != nil {
		c.err.Line = c.errAt.lineIn(root)
		return nil, c.err
	}
	return p, nil
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// withYAMLEscapes quotes the strings of a JSON document afresh, since the YAML library
// refuses JSON's escapes for a slash and for an emoji. Every line keeps its number.
func withYAMLEscapes(data []byte) []byte {
	if !bytes.ContainsRune(data, '\\') || !json.Valid(data) {
		return data
	}
	return jsonString.ReplaceAllFunc(data, func(quoted []byte) []byte {
		var text string
		_ = json.Unmarshal(quoted, &text) // the whole is valid
		return strconv.AppendQuote(nil, text)
	})
}

// document returns the one YAML document that is not empty.
func document(data []byte) (*yaml.Node, *Error) {
	var root *yaml.Node
	for dec := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := dec.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Error{Cause: "the policy is empty and has no limits; " + limitsForm}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(data, err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, &Error{Line: doc.Line, Cause: "a second YAML document begins here; expected one, with every limit in one list"}
		default:
			root = doc.Content[0]
		}
	}
}

var (
	yamlFault     = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	foreignLine   = regexp.MustCompile("(?m)^[ \t]*(?://|```)")
	tabIndent     = regexp.MustCompile(`(?m)^[ -]*\t[ \t]*[^\s#]`)
)

func syntaxError(data []byte, err error) *Error {
	lineAt := func(offset int) int { return 1 + bytes.Count(data[:max(0, offset)], []byte("\n")) }
	parts := yamlFault.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(cmp.Or(parts[1], "1")) // the library leaves line 1 unnamed
	cause := parts[2]
	if anchor := unknownAnchor.FindStringSubmatch(cause); anchor != nil {
		// The name is left out, because it may be a token that begins with a star.
		return &Error{Line: lineAt(bytes.Index(data, []byte("*"+anchor[1]))), Cause: "an alias has no anchor before it; put text that begins with * in quotes"}
	}
	if tab := tabIndent.FindIndex(data); tab != nil && (strings.Contains(cause, "tab") || lineAt(tab[0]) == line) {
		return &Error{Line: lineAt(tab[0]), Cause: "a tab indents this line; YAML indents with spaces only"}
	}
	if foreign := foreignLine.FindIndex(data); foreign != nil {
		return &Error{Line: lineAt(foreign[0]), Cause: "invalid YAML: a line cannot begin with // or ```; remove it, or begin a comment with #"}
	}
	hint := "check the indentation, brackets and quotes near here"
	switch {
	case strings.Contains(cause, "UTF-") || strings.Contains(cause, "Unicode") || strings.Contains(cause, "control characters"):
		return &Error{Cause: "invalid YAML: " + cause + "; save the file as UTF-8 text"}
	case bytes.ContainsRune(data, '\u00a0'):
		hint = fmt.Sprintf("line %d has a no-break space, which YAML does not take for a space", lineAt(bytes.IndexRune(data, '\u00a0')))
	case strings.Contains(cause, "alphabetic or numeric"):
		hint = `put text that begins with * or & in quotes, as in "*.example.com"`
	case strings.Contains(cause, "expected ','"):
		hint = `close each bracket, and inside brackets quote a pattern that has braces, as in ["/users/{id}"]`
	case strings.Contains(cause, "mapping values"):
		hint = "check the indentation, and quote a value that holds a colon and a space (header:<Name> has no space)"
	}
	return &Error{Line: line, Cause: "invalid YAML: " + cause + "; " + hint}
}
