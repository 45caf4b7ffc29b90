package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const termsForm = `expected a form such as {"rate": "600/min", "burst": 100}`

// timestamp matches a date and a time of day, as databases and RFC 3339 write them.
var timestamp = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[Tt ]\d\d:\d\d.*$`)

// MarshalJSON writes the fields that are set, with the keys of a policy file.
func (t Terms) MarshalJSON() ([]byte, error) {
	var fields []string
	for kv := range slices.Chunk(encodeFields(reflect.ValueOf(t)).Content, 2) {
		key, value := kv[0].Value, kv[1].Value
		if kv[1].Tag == textTag {
			value = strconv.Quote(value)
		}
		fields = append(fields, strconv.Quote(key)+":"+value)
	}
	return []byte("{" + strings.Join(fields, ",") + "}"), nil
}

// UnmarshalJSON reads terms as a policy file has them: an object, a rate alone
// such as "600/min", or a number of slots alone. A null is unset, and an unknown
// key is an error. A timestamp for an anchor gives the date that it shows.
func (t *Terms) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	root := jsonScalar(data)
	if json.Unmarshal(data, &fields) == nil {
		root = &yaml.Node{Kind: yaml.MappingNode}
	}
	if fields["OnPartition"] != nil {
		// Stored by encoding/json under Go's field names, where 0 slots is unset.
		type plain Terms
		return json.Unmarshal(data, (*plain)(t))
	}
	if root.Kind == yaml.SequenceNode {
		return errors.New("terms are an object, a rate or a number of slots; " + termsForm)
	}
	for _, key := range sortedKeys(fields) {
		if string(fields[key]) == "null" {
			continue
		}
		field := jsonScalar(fields[key])
		if key == "anchor" {
			field.Value = timestamp.ReplaceAllString(field.Value, "$1")
		}
		root.Content = append(root.Content, textNode(key), field)
	}
	_, notNumber := strconv.Atoi(string(data))
	var d decoder
	terms := d.terms(value{node: root, name: "terms"}, notNumber == nil)
	if d.err != nil {
		return errors.New(d.err.Cause)
	}
	*t = terms
	return nil
}

// jsonScalar turns a string or a number into a node. Any other value becomes an
// empty list, which the decoder refuses wherever it stands.
func jsonScalar(data []byte) *yaml.Node {
	var text string
	var number json.Number
	if json.Unmarshal(data, &text) != nil && json.Unmarshal(data, &number) != nil {
		return &yaml.Node{Kind: yaml.SequenceNode}
	}
	return textNode(cmp.Or(text, number.String()))
}
