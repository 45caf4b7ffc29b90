package policy

import "go.yaml.in/yaml/v3"

// MaxSize is the size in bytes of the largest policy, both as a file and as
// [Compiled.Marshal] writes it.
const MaxSize = 4 << 20

const (
	// maxDigests is how many hashed tokens fill MaxSize.
	maxDigests = MaxSize / (len(digestPrefix) + 2*len(TokenDigest{}))
	maxDepth   = 32

	tooLarge        = "the policy is larger than 4 MiB; keep a long list of tokens in a plan source"
	tooLargeWritten = "with its tokens hashed and its aliases expanded, " + tooLarge
	tooManyLimits   = "a policy holds at most 10000 limits"
)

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
