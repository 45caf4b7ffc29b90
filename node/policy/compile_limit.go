package policy

import (
	"net/netip"
	"slices"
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

	l := &CompiledLimit{source: in, index: len(c.out.limits), ipv6Prefix: c.out.IPv6Prefix(), exactPaths: c.out.source.ExactPaths}
	s := &l.source
	s.By = c.by(at.key("by"), l)
	l.header = s.By.Header()
	for _, d := range l.dimensions {
		c.out.kinds |= 1 << d.Kind
	}
	c.algorithm(at, s)
	// Match relies on this order of targets.
	switch {
	case !s.Explicit:
		s.Match = c.match(at.key("match"), in.Match, target{kind: targetLimit, limit: l.index})
	case !in.Match.empty():
		c.fail(at.key("match"), "an explicit limit applies only where a request names it, so its match would do nothing; keep one")
	}
	s.Exempt, l.exempt = c.exempt(at.key("exempt"), in.Exempt, target{kind: targetLimitExempt, limit: l.index}, l.countsBy(DimensionToken))
	s.Costs = c.costs(at.key("costs"), in.Costs, l.index)
	c.params(at, l)

	l.zone = c.timezone(at.key("timezone"), s.Timezone)
	// The limit's anchor may be meant for a plan's rate alone; calendar checks it.
	own := s.terms()
	own.Anchor = Anchor{}
	c.tier(at, l, own, s.terms())
	c.plans(at.key("plans"), l)
	c.overrides(at.key("overrides"), l)
	c.calendar(at, l)
	c.statuses(at, s)
	c.ban(at, s)
	c.notifications(at, s)
	s.Reserved = c.reserved(at.key("reserved"), l)

	c.out.limits = append(c.out.limits, l)
	c.out.byName[s.Name] = l
	c.out.source.Limits = append(c.out.source.Limits, *s)
}

func (l *Limit) terms() Terms {
	return Terms{l.Rate, l.Concurrency, l.Burst, l.Cost, l.Priority, l.OnPartition, l.Anchor}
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

// tier adds to the limit a tier of terms laid over base.
func (c *compiler) tier(at place, l *CompiledLimit, own, base Terms) *Tier {
	c.priority(at.key("priority"), own.Priority)
	t, key, err := l.resolve(own, &base)
	if err != nil {
		c.fail(at.key(key), "%v", err)
	}
	l.tiers, l.terms = append(l.tiers, t), append(l.terms, own.Or(base))
	l.setsAmount = append(l.setsAmount, len(l.tiers) > 1 && own.hasAmount())
	return &l.tiers[len(l.tiers)-1]
}

// addTier returns the canonical form of a plan's or an override's terms.
func (c *compiler) addTier(at place, l *CompiledLimit, terms Terms, plan, override string) Terms {
	if terms == (Terms{}) {
		c.fail(at, "a plan or an override changes nothing; expected a rate such as 600/min, a concurrency, or unlimited")
	}
	t := c.tier(at, l, terms, l.terms[0])
	t.Plan, t.Override = plan, override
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
		if !isDigest(key) && (!isAddress || l.dimensions[0].Kind == DimensionIP) {
			l.names[key] = len(l.tiers)
		}
		l.source.Overrides[key] = c.addTier(at.key(written[key]), l, in[written[key]], "", key)
	}
}

// overrideKey returns a client's name, an address group, or a digest.
func (c *compiler) overrideKey(at place, l *CompiledLimit, key string) string {
	p, isAddress := parseRange(key)
	parse := parseToken
	by := l.dimensions[0].Kind
	switch {
	case by == DimensionGlobal:
		c.fail(at, "a global limit has no clients to override; use plans, or count by client")
	case by == DimensionHost && !isDigest(key):
		key = CleanHost(key)
		if strings.ContainsAny(key, "*/") {
			c.fail(at, "an override is for one host; expected a name such as api.example.com")
		}
	case by >= DimensionHost:
		// Such a value is often an API key or a session, so it is hashed as a token is.
		parse = parseSecret
	case isAddress:
		group := groupOf(p.Addr(), l.ipv6Prefix)
		if !p.IsSingleIP() && p != group {
			c.fail(at, "an override is for one client, and %s is not one; expected an address", p)
		}
		return rangeText(group)
	case by == DimensionIP:
		c.fail(at, "a limit by ip is overridden by address; expected a key such as 192.0.2.7")
	case by == DimensionClient && !c.isToken(key):
		return c.name(at, "an override's client", key)
	}
	digest, err := parse(key)
	if err != nil {
		c.fail(at, "overrides: %v", err)
	} else if client := c.out.accounts[digest].Client; client != "" && by == DimensionClient {
		c.fail(at, "an override names a token that shares its client's counter; write the client, %s", quote(client))
	}
	return c.digestText(at, digest)
}

func (c *compiler) timezone(at place, name string) *time.Location {
	if name == "" {
		return nil
	}
	// Local would differ from node to node.
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" {
		c.fail(at, "unknown timezone %s; expected a name in this machine's zone database, such as Europe/Berlin or UTC", quote(name))
	}
	return zone
}

// calendar refuses a timezone or an anchor that no tier can use. An unlimited
// fixed window may yet get its rate from the application.
func (c *compiler) calendar(at place, l *CompiledLimit) {
	unused := func(uses func(*bucket.Rule) bool) bool {
		open := l.Algorithm() == bucket.FixedWindow && l.tiers[0].Unlimited
		return !open && !slices.ContainsFunc(l.tiers, func(t Tier) bool { return !t.Unlimited && uses(&t.Rule) })
	}
	if !l.source.Anchor.IsZero() && unused(inWholeDays) {
		c.fail(at.key("anchor"), "%v", errAnchor)
	}
	if l.zone != nil && unused(followsCalendar) {
		c.fail(at.key("timezone"), "timezone needs algorithm: fixed-window, and a rate per day or per month, or an anchor")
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
