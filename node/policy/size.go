package policy

import "go.yaml.in/yaml/v3"

// MaxSize is the size in bytes of the largest policy, both as a file and as
// [Compiled.Marshal] writes it.
const MaxSize = 4 << 20

const (
	// maxEntries bounds the memory that parsing takes, which follows the number
	// of values and not their size. MaxSize holds fewer entries of 11 bytes.
	maxEntries = 400_000
	// maxDigests is how many hashed tokens fill MaxSize.
	maxDigests = MaxSize / (len(digestPrefix) + 2*len(TokenDigest{}))
	maxDepth   = 32

	tooLarge        = "the policy is larger than 4 MiB; keep a long list of tokens in a plan source"
	tooLargeWritten = "with its tokens hashed and its aliases expanded, " + tooLarge
	tooManyLimits   = "a policy holds at most 10000 limits"
	tooManyEntries  = "the policy has more than 400,000 keys, list entries and comments; keep a long list of clients in a plan source"
)

// countEntries counts the marks with which YAML begins a key, a list entry, a
// comment or a document. The YAML library builds a whole tree before anything
// can be checked, so this must be known first. A mark inside quotes counts too.
func countEntries(data []byte) (n int) {
	// In {a: b, c: d}, a colon belongs to the entry that the brace or comma has
	// begun. In [a: b] it makes a mapping. lists has a bit for each open bracket.
	begun, lists := false, uint64(0)
	for i, c := range data {
		// A byte outside ASCII may be part of a line break, and 0 of UTF-16.
		spaced := i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~'
		switch {
		case c == '[':
			n, begun, lists = n+1, false, lists<<1|1
		case c == '{':
			n, begun, lists = n+1, true, lists<<1
		case c == ']', c == '}':
			begun, lists = false, lists>>1
		case c == ',':
			n, begun = n+1, lists&1 == 0
		case c == ':' && spaced && begun:
			begun = false
		case c == '#', spaced && (c == ':' || c == '-' || c == '?'):
			n, begun = n+1, false
		}
	}
	return n
}

// atMost refuses a list or a mapping that is too long, before the cost of reading it.
func atMost[T any](d *decoder, most int, cause string, read func(value) T) func(value) T {
	return func(v value) T {
		if numEntries(v.node) > most {
			d.fail(v.node, "%s", cause)
		}
		return read(v)
	}
}

func numEntries(n *yaml.Node) int {
	if n.Kind == yaml.MappingNode {
		return len(n.Content) / 2
	}
	return len(n.Content)
}

// weight is about what a value would come to with its aliases written out.
type weight struct{ bytes, entries int }

// weigh takes time that follows the size of n as written.
func (d *decoder) weigh(n *yaml.Node, depth int, anchors map[*yaml.Node]weight) weight {
	if n.Kind == yaml.AliasNode {
		w, complete := anchors[n.Alias]
		if !complete {
			d.fail(n, "an alias refers to the value that holds it; expected an anchor that ends before its alias")
		}
		return w
	}
	if depth > maxDepth {
		d.fail(n, "values nest more than %d deep", maxDepth)
	}
	w := weight{bytes: 1 + len(n.Value), entries: numEntries(n)}
	for _, c := range n.Content {
		if d.err != nil {
			return weight{}
		}
		part := d.weigh(c, depth+1, anchors)
		w.bytes, w.entries = w.bytes+part.bytes, w.entries+part.entries
		if w.bytes > MaxSize || w.entries > maxEntries {
			d.fail(c, "with its aliases expanded, the policy is larger than 4 MiB or has more than 400,000 entries; use fewer aliases")
		}
	}
	if n.Anchor != "" {
		anchors[n] = w
	}
	return w
}
