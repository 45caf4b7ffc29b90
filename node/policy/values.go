package policy

import (
	"encoding"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gossiplimit/gossiplimit/internal/wording"
)

// decoder turns YAML nodes into a Policy. It keeps the first fault and carries
// on with zero values, so that each step need not check.
type decoder struct{ err *Error }

// value is a node, and what errors call it.
type value struct {
	node *yaml.Node
	name string
}

func (d *decoder) fail(n *yaml.Node, format string, args ...any) {
	if d.err == nil {
		d.err = &Error{Line: n.Line, Cause: fmt.Sprintf(format, args...)}
	}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// entry is a key and its value.
type entry struct{ key, node *yaml.Node }

// entries returns a mapping's own entries, then those that it merges with <<.
// A key with no value is a fault everywhere: it is how a half-written file ends.
func (d *decoder) entries(v value, form string, depth int) []entry {
	if v.node.Kind != yaml.MappingNode {
		d.fail(v.node, "%s must be a mapping; expected a form such as %s", v.name, form)
	}
	if depth > maxDepth {
		d.fail(v.node, "merges nest more than %d deep", maxDepth)
	}
	if d.err != nil {
		return nil
	}
	var own []entry
	var merged []*yaml.Node
	seen := map[string]int{}
	for kv := range slices.Chunk(v.node.Content, 2) {
		key, node := resolve(kv[0]), resolve(kv[1])
		switch first, twice := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.fail(key, "a key of %s is not text; put braces and brackets in quotes", v.name)
		case key.ShortTag() == "!!merge" && node.Kind == yaml.SequenceNode:
			merged = append(merged, node.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, node)
		case twice:
			d.fail(kv[0], "duplicate key in %s: line %d has it too; keep one", v.name, first)
		default:
			seen[key.Value] = kv[0].Line
			own = append(own, entry{key, node})
		}
	}
	for _, m := range merged {
		for _, e := range d.entries(value{node: resolve(m), name: "what << merges"}, "<<: *anchor", depth+1) {
			if _, shadowed := seen[e.key.Value]; !shadowed {
				seen[e.key.Value] = e.key.Line
				own = append(own, e)
			}
		}
	}
	return own
}

// field is a key of a mapping, and what to do with its value.
type field struct {
	key  string
	read func(value)
}

func into[T any](key string, dst *T, read func(value) T) field {
	return field{key, func(v value) { *dst = read(v) }}
}

// singulars has the other name that some lists go by.
var singulars = []string{"method", "host", "path"}

// spells reports whether a key as written stands for the field of that name.
func spells(key, name string) bool {
	return key == name || slices.Contains(singulars, key) && key+"s" == name
}

// fields reads a mapping whose keys are fixed. form is an example of it, for errors.
func (d *decoder) fields(v value, form string, fields ...field) {
	entries := d.entries(v, form, 0)
	seen := make([]bool, len(fields))
	for _, e := range entries {
		if d.err != nil {
			return
		}
		key := e.key.Value
		i := slices.IndexFunc(fields, func(f field) bool { return spells(key, f.key) })
		switch {
		case i < 0:
			d.unknown(v, e, entries, fields)
		case seen[i]:
			d.fail(e.key, "duplicate key: %s and %s are the same; keep one", strings.TrimSuffix(fields[i].key, "s"), fields[i].key)
		case isNull(e.node):
			d.fail(e.key, "%s has no value; give it one or remove the key", key)
		default:
			seen[i] = true
			fields[i].read(value{e.node, key})
		}
	}
}

// unknown refuses an entry, and shows its key unless that may be a token.
func (d *decoder) unknown(v value, e entry, siblings []entry, fields []field) {
	var valid []string
	for _, f := range fields {
		valid = append(valid, f.key)
	}
	if slices.Contains(valid, "methods") {
		valid = append(valid, singulars...)
	}
	key := e.key.Value
	// A token with the wrong indentation becomes a key beside its table, or inside its neighbour.
	nearTokens := v.name == "clients" || v.name == tokenName || v.name == overrideName ||
		slices.ContainsFunc(siblings, func(s entry) bool { return s.key.Value == "overrides" || holdsTokens(s) })
	if nearTokens && wording.Nearest(key, valid) == "" {
		d.fail(e.key, "unknown key in %s (not shown, as it may be a token with the wrong indentation); %s", v.name, wording.Choices("", valid))
		return
	}
	if before, _, glued := strings.Cut(key, ":"); glued && slices.Contains(valid, before) {
		d.fail(e.key, "%s needs a space after its colon", before)
	}
	d.fail(e.key, "unknown key %s in %s; %s", wording.Quote(key), v.name, wording.Choices(key, valid))
}

func holdsTokens(e entry) bool {
	return e.key.Value == "tokens" || e.key.Value == "clients" &&
		slices.ContainsFunc(e.node.Content, func(n *yaml.Node) bool { return n.Value == "tokens" })
}

// table reads a mapping whose keys the user chooses. They may be tokens, so no error shows them.
func table[T any](d *decoder, name, form string, read func(value) T) func(value) map[string]T {
	return func(v value) map[string]T {
		out := map[string]T{}
		for _, e := range d.entries(v, form, 0) {
			if d.err != nil {
				return nil
			}
			if isNull(e.node) {
				d.fail(e.key, "%s has no value; expected a form such as %s", name, form)
			}
			out[e.key.Value] = read(value{e.node, name})
		}
		return out
	}
}

func list[T any](d *decoder, name string, read func(value) T) func(value) []T {
	return func(v value) []T {
		if v.node.Kind != yaml.SequenceNode {
			d.fail(v.node, `%s must be a list; begin each entry with "- "`, v.name)
		}
		var out []T
		for _, n := range v.node.Content {
			if d.err != nil {
				return nil
			}
			out = append(out, read(value{resolve(n), name}))
		}
		return out
	}
}

func (d *decoder) text(v value) string {
	switch {
	case v.node.Kind != yaml.ScalarNode:
		d.fail(v.node, "%s must be a single value, not a list or a mapping", v.name)
	case isNull(v.node) || strings.TrimSpace(v.node.Value) == "":
		d.fail(v.node, "%s is empty; give it a value or remove it", v.name)
	}
	return v.node.Value
}

// texts reads a list, or one value as a list of one.
func (d *decoder) texts(v value) []string {
	if v.node.Kind == yaml.ScalarNode {
		return []string{d.text(v)}
	}
	return list(d, "an entry of "+v.name, d.text)(v)
}

// words is texts for values that hold no comma or space, so that "GET, POST" is two.
func (d *decoder) words(v value) []string {
	texts := d.texts(v)
	if v.node.Kind != yaml.ScalarNode {
		return texts
	}
	var words []string
	seen := map[string]bool{} // every list of words is a set, and one value may hold millions
	for word := range strings.FieldsSeq(strings.ReplaceAll(texts[0], ",", " ")) {
		if !seen[word] {
			words, seen[word] = append(words, word), true
		}
	}
	return words
}

func (d *decoder) whole(v value) int64 {
	text := d.text(v)
	n, err := parseWhole(strings.TrimSuffix(text, ".0")) // as programs that write JSON may put it
	if err != nil {
		d.fail(v.node, "%s %s %v", v.name, wording.Quote(text), err)
	}
	return n
}

// filled refuses an empty list, which could mean everything, the default or nothing at all.
func (d *decoder) filled(read func(value) []string) func(value) []string {
	return func(v value) []string {
		texts := read(v)
		if len(texts) == 0 {
			d.fail(v.node, "%s is an empty list; add an entry, or remove the key", v.name)
		}
		return texts
	}
}

// positive refuses 0, which a Policy would read as unset.
func (d *decoder) positive(v value) int64 {
	n := d.whole(v)
	if n == 0 {
		d.fail(v.node, "%s is 0; expected 1 or more", v.name)
	}
	return n
}

func (d *decoder) flag(v value) bool {
	text := d.text(v)
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		d.fail(v.node, "%s is %s; expected true or false", v.name, wording.Quote(text))
	}
	return false
}

func (d *decoder) textual(key string, dst encoding.TextUnmarshaler) field {
	return field{key, func(v value) {
		if err := dst.UnmarshalText([]byte(d.text(v))); err != nil {
			d.fail(v.node, "%v", err)
		}
	}}
}
