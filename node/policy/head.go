package policy

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// The YAML library builds a whole tree before anything can be checked, at some 350
// bytes an entry. A crowded policy may still be valid, so it cannot be refused for its
// count. Its head is read first instead, where a file of the wrong kind shows a fault.
const (
	crowdedEntries = 300_000
	headEntries    = 150_000
	// fewNodes is more than any mapping has whose keys need each other.
	fewNodes = 16
	// standInName is for a limit whose name is yet to come.
	standInName = "not-named-yet"
)

// cutHead returns data up to its nth entry, with the open brackets closed, or nil if it
// has fewer. An entry is a mark with which YAML begins a key, an item, a comment or a
// document. Quotes are not followed, so the head may not be YAML.
func cutHead(data []byte, n int) []byte {
	var closers []byte
	for i, c := range data {
		// A byte outside ASCII may be part of a line break.
		spaced := i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~'
		switch {
		case c == '[':
			n, closers = n-1, append(closers, ']')
		case c == '{':
			n, closers = n-1, append(closers, '}')
		case c == ']', c == '}':
			closers = closers[:max(0, len(closers)-1)]
		case c == ',', c == '#', spaced && (c == ':' || c == '-' || c == '?'):
			n--
		}
		if n == 0 {
			slices.Reverse(closers)
			return slices.Concat(data[:i+1], []byte("\n"), closers)
		}
	}
	return nil
}

// headFault returns a fault in a policy's head that no later text could mend, or nil.
func headFault(head []byte) error {
	root, fault := document(head)
	switch {
	case fault != nil && fault.Cause == secondDocument:
		return fault
	case fault != nil || len(root.Content) == 0:
		return nil // the cut may be to blame
	}
	d := &decoder{lines: lines{}, unfinished: map[*yaml.Node]bool{}}
	d.weigh(root, 0, map[*yaml.Node]int{})
	if d.err != nil {
		return d.err
	}
	d.dropLooseEnd(root)
	p := d.policy(value{node: root, name: "the policy"})
	if d.err != nil {
		return d.err
	}
	standIn(p, d.lastLimitUnfinished)
	_, err := index(p, d.lines)
	return err
}

// dropLooseEnd takes from a list or mapping that the cut runs through what the rest of
// the text could change: a small last value, and merged keys, which later ones replace.
func (d *decoder) dropLooseEnd(n *yaml.Node) {
	if len(n.Content) == 0 {
		return
	}
	d.unfinished[n] = true
	last, step := n.Content[len(n.Content)-1], 1
	if n.Kind == yaml.MappingNode {
		step = 2
	}
	d.dropLooseEnd(last)
	if numNodes(last) <= fewNodes {
		n.Content = n.Content[:len(n.Content)-step]
	}
	if n.Kind == yaml.MappingNode {
		kept := n.Content[:0]
		for kv := range slices.Chunk(n.Content, 2) {
			if resolve(kv[0]).ShortTag() != "!!merge" {
				kept = append(kept, kv...)
			}
		}
		n.Content = kept
	}
}

func numNodes(n *yaml.Node) int {
	count := 1
	for _, c := range n.Content {
		count += numNodes(c)
	}
	return count
}

// standIn supplies what the rest of the text may yet give to a head, and clears what
// only the rest can judge: a client's name may turn out to be a token.
func standIn(p *Policy, lastLimitUnfinished bool) {
	if n := len(p.Priorities); n > 0 {
		p.Priorities[n-1].Priority, p.Priorities[n-1].Plan = PriorityLow, ""
		if p.Priorities[n-1].Match.empty() {
			p.Priorities = p.Priorities[:n-1]
		}
	}
	if len(p.Limits) == 0 {
		p.Limits, lastLimitUnfinished = []Limit{{}}, true
	}
	if l := &p.Limits[len(p.Limits)-1]; lastLimitUnfinished {
		*l = Limit{Name: cmp.Or(l.Name, standInName), Rate: Unlimited(), Match: l.Match, Exempt: l.Exempt, Costs: l.Costs[:max(0, len(l.Costs)-1)]}
	}
	p.Exempt.Clients = nil
	for i := range p.Limits {
		p.Limits[i].Exempt.Clients, p.Limits[i].Overrides = nil, nil
	}
}
