package policy

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/wording"
)

// What errors call the values whose keys may be tokens.
const tokenName, overrideName = "a token", "an override"

func (d *decoder) policy(v value) *Policy {
	var p Policy
	d.fields(v, "limits: [{name: api, rate: 100/min}]",
		into("clients", &p.Clients, d.clients),
		into("exempt", &p.Exempt, d.exempt),
		into("priorities", &p.Priorities, list(d, "an entry of priorities", d.priorityRule)),
		into("limits", &p.Limits, d.limits),
		into("exact_paths", &p.ExactPaths, d.flag),
		into("call_site_limits", &p.CallSiteLimits, d.flag),
	)
	return &p
}

func (d *decoder) clients(v value) (c Clients) {
	d.fields(v, "{default_plan: free}",
		into("token_header", &c.TokenHeader, d.text),
		into("trusted_proxies", &c.TrustedProxies, d.words),
		into("address_header", &c.AddressHeader, d.text),
		into("ipv6_prefix", &c.IPv6Prefix, d.prefixLength),
		into("default_plan", &c.DefaultPlan, d.text),
		into("tokens", &c.Tokens, table(d, tokenName, "{<token>: pro}", d.account)),
	)
	return c
}

func (d *decoder) prefixLength(v value) int {
	text := d.text(v)
	bits, err := parseWhole(strings.TrimPrefix(text, "/"))
	if err != nil || bits < 1 || bits > 128 {
		d.fail(v.node, "%s is %s; expected 1 to 128", v.name, wording.Quote(text))
		return 0
	}
	return int(bits)
}

func (d *decoder) account(v value) (a Account) {
	if v.node.Kind == yaml.ScalarNode {
		return Account{Plan: d.text(v)}
	}
	d.fields(v, "{client: acme, plan: pro}", into("client", &a.Client, d.text), into("plan", &a.Plan, d.text))
	return a
}

func (d *decoder) exempt(v value) (e Exempt) {
	d.fields(v, "{paths: [/healthz]}",
		into("paths", &e.Paths, d.texts),
		into("addresses", &e.Addresses, d.words),
		into("clients", &e.Clients, d.texts),
	)
	return e
}

func (d *decoder) match(v value) (m Match) {
	d.fields(v, "{methods: [POST], path: /login}",
		into("methods", &m.Methods, d.filled(d.words)),
		into("hosts", &m.Hosts, d.filled(d.words)),
		into("paths", &m.Paths, d.filled(d.texts)),
	)
	return m
}

func (d *decoder) priorityRule(v value) (r PriorityRule) {
	d.fields(v, "{plan: free, priority: low}",
		into("plan", &r.Plan, d.text), into("match", &r.Match, d.match), d.textual("priority", &r.Priority))
	return r
}

func (d *decoder) limits(v value) []Limit {
	// A Limit is large, so too many are refused before they are made.
	if v.node.Kind == yaml.SequenceNode && len(v.node.Content) > maxLimits {
		d.fail(v.node, tooManyLimits)
	}
	return list(d, "a limit", d.limit)(v)
}

func (d *decoder) limit(v value) (l Limit) {
	concurrent := slices.ContainsFunc(d.entries(v, limitForm, 0), func(e entry) bool { return e.key.Value == "concurrency" })
	terms := func(v value) Terms { return d.terms(v, concurrent) }
	d.fields(v, limitForm,
		into("name", &l.Name, d.text),
		into("match", &l.Match, d.match),
		into("by", &l.By, d.by),
		d.textual("rate", &l.Rate),
		into("concurrency", &l.Concurrency, d.slots),
		into("algorithm", &l.Algorithm, d.algorithm),
		into("burst", &l.Burst, d.positive),
		into("queue", &l.Queue, d.slots),
		into("max_delay", &l.MaxDelay, d.delay),
		into("timezone", &l.Timezone, d.text),
		into("cost", &l.Cost, d.positive),
		into("costs", &l.Costs, list(d, "an entry of costs", d.routeCost)),
		into("plans", &l.Plans, table(d, "a plan", "{pro: 600/min}", terms)),
		into("overrides", &l.Overrides, table(d, overrideName, "{acme: 5000/min}", terms)),
		into("exempt", &l.Exempt, d.exempt),
		into("reserved", &l.Reserved, list(d, "an entry of reserved", d.reservation)),
		d.textual("priority", &l.Priority),
		d.textual("on_partition", &l.OnPartition),
		into("strict", &l.Strict, d.flag),
		into("shadow", &l.Shadow, d.flag),
		into("explicit", &l.Explicit, d.flag),
		into("hidden", &l.Hidden, d.flag),
		d.textual("anchor", &l.Anchor),
		into("notify_at", &l.NotifyAt, d.percentages),
		into("count_status", &l.CountStatus, d.statuses),
		into("reset_status", &l.ResetStatus, d.statuses),
		into("ban", &l.Ban, d.ban),
	)
	return l
}

const limitForm = "{name: api, rate: 100/min}"

// terms reads a lone value as slots if the limit is concurrent, and otherwise as a rate.
func (d *decoder) terms(v value, concurrent bool) (t Terms) {
	switch {
	case v.node.Kind != yaml.ScalarNode:
		d.fields(v, "{rate: 600/min, cost: 2}",
			d.textual("rate", &t.Rate),
			into("concurrency", &t.Concurrency, d.slots),
			into("burst", &t.Burst, d.positive),
			into("cost", &t.Cost, d.positive),
			d.textual("priority", &t.Priority),
			d.textual("on_partition", &t.OnPartition),
			d.textual("anchor", &t.Anchor),
		)
	case concurrent:
		t.Concurrency = d.slots(value{v.node, "concurrency"})
	default:
		d.textual("rate", &t.Rate).read(v)
	}
	return t
}

func (d *decoder) by(v value) By {
	for _, n := range v.node.Content {
		if n.Kind == yaml.MappingNode {
			d.fail(n, "an entry of by must be a single value; write no space after its colon, as in attr:model")
		}
	}
	return By(strings.Join(d.filled(d.texts)(v), listSeparator))
}

// statuses reads statuses such as 401, and classes such as 4xx.
func (d *decoder) statuses(v value) []int {
	var listed [maxStatus + 1]bool
	for _, text := range d.filled(d.words)(v) {
		first, count := text, 1
		if class, ok := strings.CutSuffix(strings.ToLower(text), "xx"); ok {
			first, count = class+"00", 100
		}
		status, err := strconv.Atoi(first)
		if err != nil || status < minStatus || status > maxStatus {
			d.fail(v.node, "%s has %s; expected HTTP statuses or classes, such as [401, 403] or 4xx", v.name, wording.Quote(text))
			return nil
		}
		for i := range count {
			listed[status+i] = true
		}
	}
	var all []int
	for status, ok := range &listed {
		if ok {
			all = append(all, status)
		}
	}
	return all
}

// percentages wants the sign, since 80 alone could be an amount.
func (d *decoder) percentages(v value) (all []int) {
	for _, texts := range d.filled(d.texts)(v) {
		for text := range strings.SplitSeq(texts, ",") {
			number, signed := strings.CutSuffix(strings.TrimSpace(text), "%")
			percent, err := strconv.Atoi(strings.TrimSpace(number))
			if err != nil || !signed {
				d.fail(v.node, "%s has %s; expected whole percentages, such as [80%%, 100%%]", v.name, wording.Quote(text))
				return nil
			}
			all = append(all, percent)
		}
	}
	return all
}

// ban reads a lone value as the length of every ban.
func (d *decoder) ban(v value) (b Ban) {
	length := func(v value) time.Duration { return d.span(v, "1m or 24h") }
	if v.node.Kind == yaml.ScalarNode {
		return Ban{For: length(v)}
	}
	d.fields(v, banForm, into("for", &b.For, length), into("up_to", &b.UpTo, length))
	if b.For == 0 {
		d.fail(v.node, "a ban needs its length; expected a form such as %s", banForm)
	}
	return b
}

func (d *decoder) routeCost(v value) RouteCost {
	c := RouteCost{Cost: -1} // a checker refuses this, so a missing cost is not read as free
	d.fields(v, "{match: {path: /export}, cost: 5}", into("match", &c.Match, d.match), into("cost", &c.Cost, d.whole))
	return c
}

func (d *decoder) reservation(v value) (r Reservation) {
	d.fields(v, "{plan: pro, slots: 2}",
		into("plan", &r.Plan, d.text), into("match", &r.Match, d.match), into("slots", &r.Slots, d.positive))
	return r
}

func (d *decoder) slots(v value) Slots {
	if strings.EqualFold(d.text(v), unlimited) {
		return UnlimitedSlots
	}
	if n := d.whole(v); n != 0 {
		return Slots(n)
	}
	return NoSlots
}

func (d *decoder) delay(v value) time.Duration {
	return d.span(v, "500ms or 2s (for no waiting, write queue: 0)")
}

func (d *decoder) span(v value, examples string) time.Duration {
	text := d.text(v)
	span, err := parseSpan(text)
	if err != nil || span <= 0 {
		d.fail(v.node, "%s is %s; expected a time above 0 with its unit, such as %s", v.name, wording.Quote(text), examples)
	}
	return span
}

func (d *decoder) algorithm(v value) bucket.Algorithm {
	text := d.text(v)
	var names []string
	for a := range bucket.Concurrency {
		if wording.Fold(text) == a.String() {
			return a
		}
		names = append(names, a.String())
	}
	d.fail(v.node, "unknown algorithm %s; %s", wording.Quote(text), wording.Choices(text, names))
	return 0
}
