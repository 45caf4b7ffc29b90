package policy

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// marshal writes a canonical policy, leaving out what has its default value.
func marshal(p *Policy) ([]byte, error) {
	root := mapping(0,
		pair{"clients", clientsNode(p.Clients)},
		pair{"exact_paths", flagNode(p.ExactPaths)},
		pair{"call_site_limits", flagNode(p.CallSiteLimits)},
		pair{"exempt", exemptNode(p.Exempt)},
		pair{"priorities", sequence(0, p.Priorities, func(r PriorityRule) *yaml.Node {
			return mapping(yaml.FlowStyle, pair{"plan", textNode(r.Plan)}, pair{"match", matchNode(r.Match)}, pair{"priority", textNode(r.Priority.String())})
		})},
		pair{"limits", sequence(0, p.Limits, limitNode)},
	)
	var out bytes.Buffer
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	if err := enc.Encode(root); err != nil {
		return nil, err
	}
	err := enc.Close()
	return out.Bytes(), err
}

func clientsNode(c Clients) *yaml.Node {
	return mapping(0,
		pair{"token_header", textNode(unless(c.TokenHeader, defaultTokenHeader))},
		pair{"trusted_proxies", textsNode(c.TrustedProxies)},
		pair{"address_header", textNode(unless(c.AddressHeader, defaultAddressHeader))},
		pair{"ipv6_prefix", countNode(int64(unless(c.IPv6Prefix, defaultIPv6Prefix)))},
		pair{"default_plan", textNode(c.DefaultPlan)},
		pair{"tokens", tableNode(c.Tokens, accountNode)},
	)
}

func accountNode(a Account) *yaml.Node {
	switch {
	case a.Client != "":
		return mapping(yaml.FlowStyle, pair{"client", textNode(a.Client)}, pair{"plan", textNode(a.Plan)})
	case a.Plan != "":
		return textNode(a.Plan)
	}
	return &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
}

func limitNode(l Limit) *yaml.Node {
	pairs := []pair{{"name", textNode(l.Name)}, {"match", matchNode(l.Match)}, {"by", byNode(l.By)}}
	pairs = append(pairs, termsPairs(l.terms())...)
	if l.Algorithm != bucket.SlidingWindow && l.Algorithm != bucket.Concurrency {
		pairs = append(pairs, pair{"algorithm", textNode(l.Algorithm.String())})
	}
	return mapping(0, append(pairs,
		pair{"queue", slotsNode(l.Queue)},
		pair{"max_delay", spanNode(l.MaxDelay)},
		pair{"timezone", textNode(l.Timezone)},
		pair{"strict", flagNode(l.Strict)},
		pair{"shadow", flagNode(l.Shadow)},
		pair{"explicit", flagNode(l.Explicit)},
		pair{"hidden", flagNode(l.Hidden)},
		pair{"notify_at", sequence(yaml.FlowStyle, l.NotifyAt, func(percent int) *yaml.Node { return textNode(strconv.Itoa(percent) + "%") })},
		pair{"count_status", statusesNode(l.CountStatus)},
		pair{"reset_status", statusesNode(l.ResetStatus)},
		pair{"ban", mapping(yaml.FlowStyle, pair{"for", spanNode(l.Ban.For)}, pair{"up_to", spanNode(unless(l.Ban.UpTo, l.Ban.For))})},
		pair{"costs", sequence(0, l.Costs, func(c RouteCost) *yaml.Node {
			return mapping(yaml.FlowStyle, pair{"match", matchNode(c.Match)}, pair{"cost", numberNode(c.Cost)})
		})},
		pair{"plans", tableNode(l.Plans, termsNode)},
		pair{"overrides", tableNode(l.Overrides, termsNode)},
		pair{"reserved", sequence(0, l.Reserved, func(r Reservation) *yaml.Node {
			return mapping(yaml.FlowStyle, pair{"plan", textNode(r.Plan)}, pair{"match", matchNode(r.Match)}, pair{"slots", numberNode(r.Slots)})
		})},
		pair{"exempt", exemptNode(l.Exempt)},
	)...)
}

func byNode(by By) *yaml.Node {
	if parts := strings.Split(string(by), listSeparator); len(parts) > 1 {
		return textsNode(parts)
	}
	return textNode(string(by))
}

// statusesNode takes sorted statuses, and writes a whole hundred as its class.
func statusesNode(statuses []int) *yaml.Node {
	var items []*yaml.Node
	for i := 0; i < len(statuses); i++ {
		item := numberNode(int64(statuses[i]))
		if statuses[i]%100 == 0 && i+99 < len(statuses) && statuses[i+99] == statuses[i]+99 {
			item, i = textNode(item.Value[:1]+"xx"), i+99
		}
		items = append(items, item)
	}
	return sequence(yaml.FlowStyle, items, func(n *yaml.Node) *yaml.Node { return n })
}

func spanNode(d time.Duration) *yaml.Node { return textNode(unless(d.String(), "0s")) }

func termsPairs(t Terms) []pair {
	return []pair{
		{"rate", textNode(t.Rate.String())},
		{"concurrency", slotsNode(t.Concurrency)},
		{"burst", countNode(t.Burst)},
		{"cost", countNode(t.Cost)},
		{"priority", textNode(t.Priority.String())},
		{"on_partition", textNode(t.OnPartition.String())},
		{"anchor", textNode(t.Anchor.String())},
	}
}

func termsNode(t Terms) *yaml.Node {
	n := mapping(yaml.FlowStyle, termsPairs(t)...)
	if t == (Terms{Rate: t.Rate}) || t == (Terms{Concurrency: t.Concurrency}) {
		return n.Content[1]
	}
	return n
}

func matchNode(m Match) *yaml.Node {
	return mapping(yaml.FlowStyle, pair{"methods", textsNode(m.Methods)}, pair{"hosts", textsNode(m.Hosts)}, pair{"paths", textsNode(m.Paths)})
}

func exemptNode(e Exempt) *yaml.Node {
	return mapping(0, pair{"paths", textsNode(e.Paths)}, pair{"addresses", textsNode(e.Addresses)}, pair{"clients", textsNode(e.Clients)})
}

func unless[T comparable](v, usual T) (zero T) {
	if v == usual {
		return zero
	}
	return v
}

// A pair with a nil value is left out, and each function below gives nil for an empty value.
type pair struct {
	key   string
	value *yaml.Node
}

func mapping(style yaml.Style, pairs ...pair) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode, Style: style}
	for _, p := range pairs {
		if p.value != nil {
			n.Content = append(n.Content, textNode(p.key), p.value)
		}
	}
	if len(n.Content) == 0 {
		return nil
	}
	return n
}

func tableNode[V any](m map[string]V, node func(V) *yaml.Node) *yaml.Node {
	var pairs []pair
	for _, key := range sortedKeys(m) {
		pairs = append(pairs, pair{key, node(m[key])})
	}
	return mapping(0, pairs...)
}

func sequence[T any](style yaml.Style, items []T, node func(T) *yaml.Node) *yaml.Node {
	if len(items) == 0 {
		return nil
	}
	n := &yaml.Node{Kind: yaml.SequenceNode, Style: style}
	for _, item := range items {
		n.Content = append(n.Content, node(item))
	}
	return n
}

func textsNode(texts []string) *yaml.Node { return sequence(yaml.FlowStyle, texts, textNode) }

const textTag = "!!str"

func textNode(text string) *yaml.Node {
	if text == "" {
		return nil
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: textTag, Value: text}
	if text == "<<" || !isASCII(text) {
		// The encoder would write a merge key bare, and fold text at U+2028.
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func numberNode(n int64) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatInt(n, 10)}
}

func countNode(n int64) *yaml.Node {
	if n == 0 {
		return nil
	}
	return numberNode(n)
}

func slotsNode(s Slots) *yaml.Node {
	switch s {
	case NoSlots:
		return numberNode(0)
	case UnlimitedSlots:
		return textNode(unlimited)
	}
	return countNode(int64(s))
}

func flagNode(set bool) *yaml.Node {
	if !set {
		return nil
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: "true"}
}
