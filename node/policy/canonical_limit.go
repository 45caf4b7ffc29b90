package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/netrange"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/internal/wording"
)

const (
	// maxLimitName is short because a limit's name goes in a response header.
	maxLimitName = 64
	// maxReservations is small because every set of reservations needs a counter.
	maxReservations  = 4
	maxNotifications = 8
	defaultMaxDelay  = time.Second

	minStatus, maxStatus = 100, 599

	banForm = "{for: 1m, up_to: 24h}"
)

func (c *checker) limits(at place, in []Limit) []Limit {
	numbers := map[string]int{} // of the limits so far, from 1
	return each(c, at, in, func(at place, l Limit) Limit {
		number := len(numbers) + 1
		c.within = ""
		if l.Name == "" {
			c.fail(at, "limit %d has no name; expected a key such as name: api", number)
		}
		c.within = "limit " + wording.Quote(l.Name) + ": "
		if len(l.Name) > maxLimitName || !wording.IsASCII(l.Name) {
			c.fail(at.key("name"), "a name is 1 to %d printable ASCII characters, because it goes in a response header", maxLimitName)
		}
		if first, twice := numbers[l.Name]; twice {
			c.fail(at.key("name"), "duplicate name: limit %d has it too; give each limit its own", first)
		}
		numbers[l.Name] = number
		c.limit(at, &l)
		return l
	})
}

// limit makes a copy of a limit canonical. It replaces the lists and maps, which the original shares.
func (c *checker) limit(at place, l *Limit) {
	l.By = c.by(at.key("by"), l.By)
	l.Algorithm = c.algorithm(at, l)
	l.MaxDelay = c.queue(at, l)

	if l.Explicit && !l.Match.IsZero() {
		c.fail(at.key("match"), "an explicit limit applies only where a request names it, so its match would do nothing; keep one")
	}
	l.Match = c.match(at.key("match"), l.Match)
	l.Exempt = c.exempt(at.key("exempt"), l.Exempt, slices.Contains(l.By.parts(), string(ByToken)))
	l.Costs = each(c, at.key("costs"), l.Costs, c.routeCost)
	c.params(at, l)

	// The limit's anchor may be meant for a plan's rate alone; calendar checks it.
	own := l.Terms()
	own.Anchor = Anchor{}
	c.terms(at, l, own)
	l.Plans = eachEntry(c, at.key("plans"), l.Plans, "two plans have one name", func(at place, plan string, t Terms) (string, Terms) {
		return c.name(at, "a plan's name", plan), c.terms(at, l, t)
	})
	l.Overrides = eachEntry(c, at.key("overrides"), l.Overrides, "two overrides name the same client", func(at place, key string, t Terms) (string, Terms) {
		return c.overrideKey(at, l.By, key), c.terms(at, l, t)
	})
	c.calendar(at, l)

	c.rateOnly(at, l)
	l.CountStatus = c.statuses(at, "count_status", l.CountStatus, nil)
	l.ResetStatus = c.statuses(at, "reset_status", l.ResetStatus, l.CountStatus)
	l.Ban = c.ban(at.key("ban"), l.Ban)
	l.NotifyAt = c.notifyAt(at.key("notify_at"), l.NotifyAt)
	l.Reserved = c.reserved(at.key("reserved"), l)
}

func (c *checker) algorithm(at place, l *Limit) bucket.Algorithm {
	hasRate, hasSlots := !l.Rate.IsZero(), l.Concurrency != 0
	switch {
	case !hasRate && !hasSlots:
		c.fail(at, "it has no rate or concurrency; expected a key such as rate: 100/min or concurrency: 8")
	case hasRate && hasSlots:
		c.fail(at.key("concurrency"), "it has both a rate and a concurrency; write two limits")
	case l.Algorithm > bucket.Concurrency:
		c.fail(at.key("algorithm"), "unknown %v; expected one of the constants of package bucket", l.Algorithm)
	case hasRate && l.Algorithm == bucket.Concurrency:
		c.fail(at.key("rate"), slotsNotRate, l.Rate)
	case hasSlots && l.Algorithm != bucket.SlidingWindow && l.Algorithm != bucket.Concurrency:
		c.fail(at.key("algorithm"), "%v counts a rate; remove algorithm, or write rate in place of concurrency", l.Algorithm)
	case hasSlots:
		return bucket.Concurrency
	}
	return l.Algorithm
}

// queue checks the size of a leaky bucket, and returns its MaxDelay.
func (c *checker) queue(at place, l *Limit) time.Duration {
	switch leaky := l.Algorithm == bucket.LeakyBucket; {
	case !leaky && l.Queue != 0:
		c.fail(at.key("queue"), "queue needs algorithm: leaky-bucket")
	case !leaky && l.MaxDelay != 0:
		c.fail(at.key("max_delay"), "max_delay needs algorithm: leaky-bucket")
	case l.Queue < 0 && l.Queue != NoSlots || l.Queue == UnlimitedSlots:
		c.fail(at.key("queue"), "a queue needs a size of 0 or more, such as queue: 20")
	case l.MaxDelay < 0 || l.MaxDelay > bucket.MaxWindow:
		c.fail(at.key("max_delay"), "max_delay is %v; expected a time from above 0 to 366 days, such as 2s", l.MaxDelay)
	case leaky && l.Queue == 0 && l.MaxDelay == 0 && l.Burst == 0:
		return defaultMaxDelay
	}
	return l.MaxDelay
}

func (c *checker) routeCost(at place, rc RouteCost) RouteCost {
	if rc.Match.IsZero() || rc.Cost < 0 {
		c.fail(at, "each of costs needs a match and a cost of 0 or more, such as {match: {path: /export}, cost: 5}")
	}
	rc.Match = c.match(at.key("match"), rc.Match)
	return rc
}

func (c *checker) terms(at place, l *Limit, t Terms) Terms {
	if t == (Terms{}) {
		c.fail(at, "a plan or an override changes nothing; expected a rate such as 600/min, a concurrency, or unlimited")
	}
	if key, err := l.checkTerms(&t); err != nil {
		c.fail(at.key(key), "%v", err)
	}
	if l.Concurrency != 0 && t.Rate.IsUnlimited() {
		t.Rate, t.Concurrency = Rate{}, UnlimitedSlots
	}
	return t
}

// overrideKey returns a client's name, the addresses of one client, or a digest.
func (c *checker) overrideKey(at place, list By, key string) string {
	by := By(list.parts()[0])
	p, isAddress := netrange.Parse(key)
	switch {
	case by == ByGlobal:
		c.fail(at, "a global limit has no clients to override; use plans, or count by client")
	case by == ByHost && !isDigest(key):
		key = routing.CleanHost(key)
		if strings.ContainsAny(key, "*/") {
			c.fail(at, "an override is for one host; expected a name such as api.example.com")
		}
	case by != ByClient && by != ByToken && by != ByIP:
		// Such a value is often an API key or a session, so it is hashed as a token is.
		return digestText(c.secret(at, "overrides", key))
	case isAddress:
		client := netrange.Client(p.Addr(), c.ipv6Prefix)
		if !p.IsSingleIP() && p != client {
			c.fail(at, "an override is for one client, and %s is not one; expected an address", p)
		}
		return netrange.Text(client)
	case by == ByIP:
		c.fail(at, "a limit by ip is overridden by address; expected a key such as 192.0.2.7")
	case by == ByClient && !c.isToken(key):
		return c.name(at, "an override's client", key)
	}
	digest := c.token(at, "overrides", key)
	if client := c.accounts[digest].Client; client != "" && by == ByClient {
		c.fail(at, "an override names a token that shares its client's counter; write the client, %s", wording.Quote(client))
	}
	return digestText(digest)
}

// calendar refuses a timezone that is unknown, and one or an anchor that none of a limit's terms can use.
func (c *checker) calendar(at place, l *Limit) {
	// Local would differ from node to node.
	if _, err := time.LoadLocation(l.Timezone); err != nil || l.Timezone == "Local" || l.Timezone == "localtime" {
		c.fail(at.key("timezone"), "unknown timezone %s; expected a name in this machine's zone database, such as Europe/Berlin or UTC", wording.Quote(l.Timezone))
	}
	if l.Algorithm == bucket.FixedWindow && l.Rate.IsUnlimited() {
		return // the application may yet give it any rate
	}
	var usesAnchor, usesZone bool
	all := slices.AppendSeq([]Terms{{}}, maps.Values(l.Plans))
	for _, t := range slices.AppendSeq(all, maps.Values(l.Overrides)) {
		t = t.Or(l.Terms())
		if !t.Rate.IsUnlimited() && l.inWholeDays(t.Rate) {
			usesAnchor = true
			usesZone = usesZone || t.Rate.IsMonthly() || t.Rate.window == bucket.Day || !t.Anchor.IsZero()
		}
	}
	if !l.Anchor.IsZero() && !usesAnchor {
		c.fail(at.key("anchor"), "%v", errAnchor)
	}
	if l.Timezone != "" && !usesZone {
		c.fail(at.key("timezone"), "timezone needs algorithm: fixed-window, and a rate per day or per month, or an anchor")
	}
}

// rateOnly refuses the fields that mean nothing under a concurrency.
func (c *checker) rateOnly(at place, l *Limit) {
	refuse := func(key string, isSet bool) {
		if isSet && l.Concurrency != 0 {
			c.fail(at.key(key), "%s needs a rate; a concurrency limit counts only requests in flight", key)
		}
	}
	refuse("count_status", len(l.CountStatus) > 0)
	refuse("reset_status", len(l.ResetStatus) > 0)
	refuse("ban", l.Ban != Ban{})
	refuse("notify_at", len(l.NotifyAt) > 0)
}

// statuses checks a set of statuses, none of which may be among those counted.
func (c *checker) statuses(at place, key string, in, counted []int) []int {
	out := asSet(in)
	for _, status := range out {
		if status < minStatus || status > maxStatus {
			c.fail(at.key(key), "%s takes HTTP statuses from %d to %d, such as [401, 403]", key, minStatus, maxStatus)
		} else if slices.Contains(counted, status) {
			c.fail(at.key(key), "status %d is in both count_status and reset_status; keep one", status)
		}
	}
	return out
}

func (c *checker) ban(at place, b Ban) Ban {
	b.UpTo = cmp.Or(b.UpTo, b.For)
	switch {
	case b == Ban{}:
	case b.For < bucket.MinWindow || max(b.For, b.UpTo) > bucket.MaxWindow:
		c.fail(at, "a ban lasts from 1ms to 366 days; expected a form such as %s", banForm)
	case b.UpTo < b.For:
		c.fail(at.key("up_to"), "up_to is the longest ban, so it cannot be less than for, %v", b.For)
	}
	return b
}

func (c *checker) notifyAt(at place, in []int) []int {
	marks := asSet(in)
	if len(marks) > maxNotifications || slices.ContainsFunc(marks, func(percent int) bool { return percent < 1 || percent > 100 }) {
		c.fail(at, "notify_at takes at most %d marks from 1%% to 100%%, such as [80%%, 100%%]", maxNotifications)
	}
	return marks
}

func (c *checker) reserved(at place, l *Limit) []Reservation {
	if len(l.Reserved) > 0 && (l.Concurrency == 0 || l.Concurrency == UnlimitedSlots) {
		c.fail(at, "reserved needs a number of slots to keep some of, such as concurrency: 8")
	}
	if len(l.Reserved) > maxReservations {
		c.fail(at, "a limit holds at most %d reservations; give one match several paths", maxReservations)
	}
	slots := max(0, int64(l.Concurrency))
	left := slots
	return each(c, at, l.Reserved, func(at place, r Reservation) Reservation {
		if r.Slots < 1 || r.Plan == "" && r.Match.IsZero() {
			c.fail(at, "each of reserved needs 1 or more slots, and a plan or a match, such as {plan: pro, slots: 2}")
		}
		left -= r.Slots
		if left < 0 {
			c.fail(at, "more slots are reserved than the concurrency of %d; reserve fewer", slots)
		}
		c.optionalName(at.key("plan"), "plan", r.Plan)
		r.Match = c.match(at.key("match"), r.Match)
		return r
	})
}
