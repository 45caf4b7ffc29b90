package policy

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/wording"
)

// Marshal returns the [Policy.Canonical] form of p as YAML, so equal policies give
// equal bytes, and every token in them is a digest. It refuses to write what [Parse]
// would find too large. An error is an [*Error].
func (p *Policy) Marshal() ([]byte, error) {
	canonical, err := p.Canonical()
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	if err := errors.Join(enc.Encode(encode(reflect.ValueOf(*canonical))), enc.Close()); err != nil {
		return nil, &Error{Cause: "the policy cannot be written as YAML: " + err.Error()}
	}
	if err := checkSize(out.Bytes()); err != nil {
		return nil, &Error{Cause: onceWritten + err.Cause}
	}
	return out.Bytes(), nil
}

// encode returns the node for a part of a policy, by its yaml tags and in its shortest form.
//
// A digest of the text is a policy's version, in a cluster and in its stored state, so
// a policy's bytes never change. That rules out the library's own walk over the tags,
// which orders keys and quotes text in other ways.
func encode(v reflect.Value) *yaml.Node {
	switch x := v.Interface().(type) {
	case Clients:
		x.TokenHeader = unless(x.TokenHeader, DefaultTokenHeader)
		x.AddressHeader = unless(x.AddressHeader, DefaultAddressHeader)
		x.IPv6Prefix = unless(x.IPv6Prefix, DefaultIPv6Prefix)
		v = reflect.ValueOf(x)
	case Limit:
		x.Algorithm = unless(x.Algorithm, bucket.Concurrency)
		x.Ban.UpTo = unless(x.Ban.UpTo, x.Ban.For)
		v = reflect.ValueOf(x)
	case Account:
		if x.Client == "" && x.Plan != "" {
			return textNode(x.Plan)
		}
	case Terms:
		if x == (Terms{Rate: x.Rate}) || x == (Terms{Concurrency: x.Concurrency}) {
			return encodeFields(v).Content[1] // the one value, without its key
		}
	case By:
		if parts := x.parts(); len(parts) > 1 {
			return flow(encode(reflect.ValueOf(parts)))
		}
	case Slots:
		if x == UnlimitedSlots {
			return textNode(unlimited)
		}
		return plainNode(max(0, int64(x)))
	case fmt.Stringer:
		return textNode(x.String())
	}
	return encodeKind(v)
}

func unless[T comparable](v, usual T) (zero T) {
	if v == usual {
		return zero
	}
	return v
}

func encodeKind(v reflect.Value) *yaml.Node {
	switch v.Kind() {
	case reflect.Struct:
		return encodeFields(v)
	case reflect.Map:
		n := &yaml.Node{Kind: yaml.MappingNode}
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			n.Content = append(n.Content, textNode(key.String()), flow(encode(v.MapIndex(key))))
		}
		return n
	case reflect.Slice:
		n := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v.Seq2() {
			n.Content = append(n.Content, encode(item))
		}
		return n
	case reflect.String:
		return textNode(v.String())
	default:
		return plainNode(v)
	}
}

func encodeFields(v reflect.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for field, value := range v.Fields() {
		tag := strings.Split(field.Tag.Get("yaml"), ",")
		key, omitEmpty := tag[0], slices.Contains(tag, "omitempty")
		if omitEmpty && value.IsZero() {
			continue
		}
		child := encode(value)
		if omitEmpty && child.Kind != yaml.ScalarNode && len(child.Content) == 0 {
			continue
		}
		if slices.Contains(tag, "flow") {
			flow(child)
		}
		child.Content = restyle(key, child.Content)
		n.Content = append(n.Content, textNode(key), child)
	}
	return n
}

// restyle gives the entries of a list the form that is particular to its key.
func restyle(key string, entries []*yaml.Node) []*yaml.Node {
	switch key {
	case "count_status", "reset_status":
		return withClasses(entries)
	case "notify_at":
		for _, n := range entries {
			n.Value += "%"
		}
	case "priorities", "costs", "reserved":
		for _, n := range entries {
			flow(n)
		}
	}
	return entries
}

// withClasses takes sorted statuses, and writes a whole hundred as its class, such as 4xx.
func withClasses(statuses []*yaml.Node) (out []*yaml.Node) {
	for len(statuses) > 0 {
		n, covered := statuses[0], 1
		if len(statuses) >= 100 && statuses[99].Value[0] == n.Value[0] {
			n, covered = textNode(n.Value[:1]+"xx"), 100
		}
		out = append(out, n)
		statuses = statuses[covered:]
	}
	return out
}

// flow puts a list or a mapping on one line.
func flow(n *yaml.Node) *yaml.Node {
	n.Style |= yaml.FlowStyle
	return n
}

const textTag = "!!str"

func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: textTag, Value: text}
	if text == "<<" || !wording.IsASCII(text) {
		// The encoder would write a merge key bare, and fold text at U+2028.
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// plainNode writes a number or a flag.
func plainNode[T int64 | reflect.Value](v T) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(v)}
}
