package policy

import "go.yaml.in/yaml/v3"

// MaxSize is the size in bytes of the largest policy, both as a file and as
// [Policy.Marshal] writes it.
const MaxSize = 4 << 20

const (
	// maxEntries bounds the memory that reading takes: the YAML library builds a whole
	// tree before anything can be checked, at some 350 bytes an entry.
	maxEntries = 400_000
	maxDepth   = 32

	tooLarge        = "the policy is larger than 4 MiB; keep a long list of tokens in a plan source"
	tooManyEntries  = "the policy has more than 400000 fields, list entries and comments; keep a long list of clients in a plan source"
	onceWritten     = "with its tokens hashed and its aliases expanded, "
	tooLargeWritten = onceWritten + tooLarge
)

// checkSize refuses text that would cost too much to read, in one pass over it.
func checkSize(data []byte) *Error {
	if len(data) > MaxSize {
		return &Error{Cause: tooLarge}
	}
	entries := 0
	for i, c := range data {
		// These are the marks with which YAML begins a key, an item, a comment or a document.
		switch c {
		case '[', '{', ',', '#':
			entries++
		case ':', '-', '?':
			// They need a space after them. A byte outside ASCII may be part of a line break.
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~' {
				entries++
			}
		}
	}
	if entries > maxEntries {
		return &Error{Cause: tooManyEntries}
	}
	return nil
}

// weigh returns about how many bytes n would take with its aliases written out,
// in time that follows its size as written.
func (d *decoder) weigh(n *yaml.Node, depth int, anchors map[*yaml.Node]int) int {
	if n.Kind == yaml.AliasNode {
		weight, complete := anchors[n.Alias]
		if !complete {
			d.fail(n, "an alias refers to the value that holds it; expected an anchor that ends before its alias")
		}
		return weight
	}
	if depth > maxDepth {
		d.fail(n, "values nest more than %d deep", maxDepth)
	}
	weight := 1 + len(n.Value)
	for _, c := range n.Content {
		if d.err != nil {
			return 0
		}
		weight += d.weigh(c, depth+1, anchors)
		if weight > MaxSize {
			d.fail(c, "with its aliases expanded, the policy is larger than 4 MiB; use fewer aliases")
		}
	}
	if n.Anchor != "" {
		anchors[n] = weight
	}
	return weight
}
