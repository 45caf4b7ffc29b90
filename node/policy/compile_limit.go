package policy

import (
	"cmp"
	"math"
	"math/big"
	"net/netip"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

const (
	maxLimitName = 64
	// Lease is how long a slot stays taken after its node dies.
	Lease           = 6 * time.Second
	defaultMaxDelay = time.Second
)

func (c *compiler) limit(at place, in Limit) {
	c.within = ""
	if in.Name == "" {
		c.fail(at, "limit %d has no name; expected a key such as name: api", len(c.out.limits)+1)
	}
	c.within = "limit " + quote(in.Name) + ": "
	if len(in.Name) > maxLimitName || !isASCII(in.Name) {
		c.fail(at.key("name"), "a name is 1 to %d printable ASCII characters, because it goes in a response header", maxLimitName)
	}
	if first, ok := c.out.byName[in.Name]; ok {
		c.fail(at.key("name"), "duplicate name: limit %d has it too; give each limit its own", first.index+1)
	}

	l := &CompiledLimit{source: in, index: len(c.out.limits), ipv6Prefix: c.out.IPv6Prefix()}
	s := &l.source
	s.By = c.by(at.key("by"), in.By)
	l.header = s.By.Header()
	c.algorithm(at, s)
	// Match relies on this order of targets.
	s.Match = c.match(at.key("match"), in.Match, target{kind: targetLimit, limit: l.index})
	s.Exempt, l.exempt = c.exempt(at.key("exempt"), in.Exempt, target{kind: targetLimitExempt, limit: l.index}, s.By == ByToken)
	s.Costs = c.costs(at.key("costs"), in.Costs, l.index)

	l.tiers = []Tier{c.tier(at, s, s.terms())}
	c.plans(at.key("plans"), l)
	c.overrides(at.key("overrides"), l)
	c.timezone(at.key("timezone"), l)
	s.Reserved = c.reserved(at.key("reserved"), l)

	c.out.limits = append(c.out.limits, l)
	c.out.byName[s.Name] = l
	c.out.source.Limits = append(c.out.source.Limits, *s)
}

func (l *Limit) terms() Terms {
	return Terms{l.Rate, l.Concurrency, l.Burst, l.Cost, l.Priority, l.OnPartition}
}

func (c *compiler) by(at place, in By) By {
	if hasPrefixFold(string(in), headerPrefix) {
		return ByHeader(c.header(at, "by: header:", strings.TrimSpace(string(in[len(headerPrefix):]))))
	}
	switch by := cmp.Or(By(strings.ToLower(string(in))), ByClient); by {
	case ByClient, ByToken, ByIP, ByGlobal:
		return by
	default:
		c.fail(at, "cannot count by %s; %s", quote(string(in)), choices(string(in), []string{"client", "token", "ip", "global", "header:<Name>"}))
		return by
	}
}

func (c *compiler) algorithm(at place, s *Limit) {
	switch {
	case s.Rate.IsZero() && s.Concurrency == 0:
		c.fail(at, "it has no rate or concurrency; expected a key such as rate: 100/min or concurrency: 8")
	case !s.Rate.IsZero() && s.Concurrency != 0:
		c.fail(at.key("concurrency"), "it has both a rate and a concurrency; write two limits")
	case s.Algorithm > bucket.Concurrency:
		c.fail(at.key("algorithm"), "unknown %v; expected one of the constants of package bucket", s.Algorithm)
	case s.Concurrency != 0 && s.Algorithm != bucket.SlidingWindow && s.Algorithm != bucket.Concurrency:
		c.fail(at.key("algorithm"), "%v counts a rate; remove algorithm, or write rate in place of concurrency", s.Algorithm)
	case s.Concurrency != 0:
		s.Algorithm = bucket.Concurrency
	}

	leaky := s.Algorithm == bucket.LeakyBucket
	switch {
	case !leaky && s.Queue != 0:
		c.fail(at.key("queue"), "queue needs algorithm: leaky-bucket")
	case !leaky && s.MaxDelay != 0:
		c.fail(at.key("max_delay"), "max_delay needs algorithm: leaky-bucket")
	case s.Queue < 0 && s.Queue != NoSlots || s.Queue == UnlimitedSlots:
		c.fail(at.key("queue"), "a queue needs a size of 0 or more, such as queue: 20")
	case s.MaxDelay < 0 || s.MaxDelay > bucket.MaxWindow:
		c.fail(at.key("max_delay"), "max_delay is %v; expected a time from above 0 to 366 days, such as 2s", s.MaxDelay)
	case leaky && s.Queue == 0 && s.MaxDelay == 0 && s.Burst == 0:
		s.MaxDelay = defaultMaxDelay
	}
}

// tier resolves terms against the limit that they belong to.
func (c *compiler) tier(at place, s *Limit, own Terms) Tier {
	c.checkTerms(at, s, own)
	t := Tier{
		Rule:        bucket.Rule{Algorithm: s.Algorithm},
		Cost:        cmp.Or(own.Cost, s.Cost, 1),
		Priority:    cmp.Or(own.Priority, s.Priority),
		OnPartition: cmp.Or(own.OnPartition, s.OnPartition),
	}
	rate, slots := cmp.Or(own.Rate, s.Rate), cmp.Or(own.Concurrency, s.Concurrency)
	switch {
	case rate.IsUnlimited() || slots == UnlimitedSlots:
		t.Unlimited = true
	case s.Algorithm == bucket.Concurrency:
		t.Rule.Amount, t.Rule.Window = slots.count(), Lease
	default:
		t.Rule.Amount, t.Rule.Window = rate.amount, rate.window
		t.Rule.Burst = cmp.Or(own.Burst, s.Burst)
		t.Rule.CalendarMonth = rate.kind == rateMonthly && s.Algorithm == bucket.FixedWindow
		if s.Algorithm == bucket.LeakyBucket && t.Rule.Burst == 0 && c.err == nil {
			t.Rule.Burst = 1 + waiting(rate, s.Queue, s.MaxDelay)
		}
	}
	return t
}

// waiting returns how many units fit in a queue, and drain within a delay.
func waiting(rate Rate, queue Slots, delay time.Duration) int64 {
	most := int64(math.MaxInt64 - 1)
	if queue != 0 {
		most = queue.count()
	}
	drained := big.NewInt(rate.amount)
	drained.Mul(drained, big.NewInt(int64(delay))).Quo(drained, big.NewInt(int64(rate.window)))
	if delay != 0 && drained.IsInt64() {
		most = min(most, drained.Int64())
	}
	return most
}

func (c *compiler) checkTerms(at place, s *Limit, t Terms) {
	c.priority(at.key("priority"), t.Priority)
	if err := t.Rate.validate(); err != nil {
		c.fail(at.key("rate"), "rate %s: %v; %s", t.Rate, err, rateForm)
	}
	switch concurrent := s.Algorithm == bucket.Concurrency; {
	case concurrent && !t.Rate.IsZero() && (!t.Rate.IsUnlimited() || t.Concurrency != 0 || s.Concurrency == 0):
		c.fail(at.key("rate"), "a concurrency limit takes a number of slots, such as 16, not the rate %s", t.Rate)
	case !concurrent && t.Concurrency != 0:
		c.fail(at.key("concurrency"), "a rate limit takes a rate, such as 600/min, not a concurrency")
	case t.Concurrency < 0 && t.Concurrency != NoSlots:
		c.fail(at.key("concurrency"), "concurrency cannot be negative; expected a number such as 8")
	case t.Burst < 0 || t.Cost < 0:
		c.fail(at, "a burst or a cost cannot be negative; expected 1 or more")
	case t.Burst > 0 && s.Algorithm != bucket.TokenBucket && s.Algorithm != bucket.LeakyBucket:
		c.fail(at.key("burst"), "burst has no meaning under %v; it needs a rate and algorithm: token-bucket", s.Algorithm)
	case t.Burst > 0 && s.Queue != 0:
		c.fail(at.key("burst"), "burst and queue both size the bucket; keep one")
	case t.Burst > 0 && s.MaxDelay != 0:
		c.fail(at.key("burst"), "a leaky bucket is sized by max_delay, or by a burst on the limit itself; keep one")
	case t.OnPartition > PartitionDeny:
		c.fail(at.key("on_partition"), "unknown partition mode %d; expected PartitionLocal to PartitionDeny", uint8(t.OnPartition))
	}
}

// addTier returns the canonical form of a plan's or an override's terms.
func (c *compiler) addTier(at place, l *CompiledLimit, terms Terms, plan, override string) Terms {
	if terms == (Terms{}) {
		c.fail(at, "a plan or an override changes nothing; expected a rate such as 600/min, a concurrency, or unlimited")
	}
	t := c.tier(at, &l.source, terms)
	t.Plan, t.Override = plan, override
	l.tiers = append(l.tiers, t)
	if t.Rule.Algorithm == bucket.Concurrency && terms.Rate.IsUnlimited() {
		terms.Rate, terms.Concurrency = Rate{}, UnlimitedSlots
	}
	return terms
}

func (c *compiler) plans(at place, l *CompiledLimit) {
	in := l.source.Plans
	l.source.Plans, l.plans = map[string]Terms{}, map[string]int{}
	for _, plan := range sortedKeys(in) {
		if c.err != nil {
			return
		}
		l.plans[c.name(at.key(plan), "a plan's name", plan)] = len(l.tiers)
		l.source.Plans[plan] = c.addTier(at.key(plan), l, in[plan], plan, "")
	}
}

func (c *compiler) overrides(at place, l *CompiledLimit) {
	in := l.source.Overrides
	l.source.Overrides = map[string]Terms{}
	// Tiers follow the canonical keys, so that a policy and its Marshal number them alike.
	written := map[string]string{}
	for _, key := range sortedKeys(in) {
		if c.err != nil {
			return
		}
		canonical := c.overrideKey(at.key(key), l, key)
		if _, twice := written[canonical]; twice {
			c.fail(at.key(key), "two overrides name the same client; keep one")
		}
		written[canonical] = key
	}
	l.names, l.digests, l.addresses = map[string]int{}, map[TokenDigest]int{}, map[netip.Addr]int{}
	for _, key := range sortedKeys(written) {
		group, isAddress := parseRange(key)
		switch {
		case isDigest(key):
			digest, _ := parseSecret(key) // overrideKey has refused a bad one
			l.digests[digest] = len(l.tiers)
		case isAddress:
			l.addresses[group.Addr()] = len(l.tiers)
		}
		if !isDigest(key) && (!isAddress || l.By() == ByIP) {
			l.names[key] = len(l.tiers)
		}
		l.source.Overrides[key] = c.addTier(at.key(written[key]), l, in[written[key]], "", key)
	}
}

// overrideKey returns a client's name, an address group, or a digest.
func (c *compiler) overrideKey(at place, l *CompiledLimit, key string) string {
	p, isAddress := parseRange(key)
	parse := parseToken
	switch by := l.By(); {
	case by == ByGlobal:
		c.fail(at, "a global limit has no clients to override; use plans, or count by client")
	case l.header != "":
		// A header's value is often an API key, so it is hashed as a token is.
		parse = parseSecret
	case isAddress:
		group := groupOf(p.Addr(), l.ipv6Prefix)
		if !p.IsSingleIP() && p != group {
			c.fail(at, "an override is for one client, and %s is not one; expected an address", p)
		}
		return rangeText(group)
	case by == ByIP:
		c.fail(at, "a limit by ip is overridden by address; expected a key such as 192.0.2.7")
	case by == ByClient && !c.isToken(key):
		return c.name(at, "an override's client", key)
	}
	digest, err := parse(key)
	if err != nil {
		c.fail(at, "overrides: %v", err)
	} else if client := c.out.accounts[digest].Client; client != "" && l.By() == ByClient {
		c.fail(at, "an override names a token that shares its client's counter; write the client, %s", quote(client))
	}
	return c.digestText(at, digest)
}

func (c *compiler) timezone(at place, l *CompiledLimit) {
	name := l.source.Timezone
	if name == "" {
		return
	}
	// Local would differ from node to node.
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" {
		c.fail(at, "unknown timezone %s; expected a name in this machine's zone database, such as Europe/Berlin or UTC", quote(name))
	}
	used := false
	for i := range l.tiers {
		if r := &l.tiers[i].Rule; r.Algorithm == bucket.FixedWindow && (r.CalendarMonth || r.Window == bucket.Day) {
			r.Location, used = zone, true
		}
	}
	if !used {
		c.fail(at, "timezone needs algorithm: fixed-window and a rate per day or per month")
	}
}

func (c *compiler) costs(at place, in []RouteCost, limit int) []RouteCost {
	var out []RouteCost
	for i, rc := range in {
		if rc.Match.empty() || rc.Cost < 0 {
			c.fail(at.item(i), "%s", costForm)
		}
		rc.Match = c.match(at.item(i).key("match"), rc.Match, target{kind: targetCost, limit: limit, value: rc.Cost})
		out = append(out, rc)
	}
	return out
}

const costForm = "each of costs needs a match and a cost of 0 or more, such as {match: {path: /export}, cost: 5}"

// maxReservations is small because every set of reservations needs a counter.
const maxReservations = 4

func (c *compiler) reserved(at place, l *CompiledLimit) []Reservation {
	in := l.source.Reserved
	if len(in) > 0 && (l.Algorithm() != bucket.Concurrency || l.tiers[0].Unlimited) {
		c.fail(at, "reserved needs a number of slots to keep some of, such as concurrency: 8")
	}
	if len(in) > maxReservations {
		c.fail(at, "a limit holds at most %d reservations; give one match several paths", maxReservations)
	}
	var out []Reservation
	left := l.source.Concurrency.count()
	for i, r := range in {
		at := at.item(i)
		if r.Slots < 1 || r.Plan == "" && r.Match.empty() {
			c.fail(at, "each of reserved needs 1 or more slots, and a plan or a match, such as {plan: pro, slots: 2}")
		}
		if left -= r.Slots; left < 0 {
			c.fail(at, "more slots are reserved than the concurrency of %d; reserve fewer", l.source.Concurrency.count())
		}
		c.optionalName(at.key("plan"), "plan", r.Plan)
		if !r.Match.empty() {
			r.Match = c.match(at.key("match"), r.Match, target{kind: targetReserved, limit: l.index, value: int64(i)})
		}
		out = append(out, r)
	}
	return out
}
