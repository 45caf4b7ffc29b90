package decide

import (
	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// Place is one counter, for an operator who has no request that leads to it.
type Place struct {
	Limit   string
	Subject Subject
}

// Place returns where the counter is.
func (c *Counter) Place() Place { return Place{c.limit.name, c.aim.Subject} }

// Place returns the counter that refused.
func (r *Refusal) Place() Place { return Place{r.Limit, r.Subject} }

// partAt needs no limit of the policy's, since one from the call site may be known to a peer alone.
func (d *Decider) partAt(now int64, p *Place) part {
	pt := part{limit: d.findAny(p.Limit)}
	if pt.limit == nil {
		pt.limit = &limit{name: p.Limit}
		pt.limit.salt()
	}
	pt.Subject = p.Subject
	if pt.limit.bans != nil {
		d.applyBan(now, &pt)
	}
	return pt
}

// LastApplied reads a counter under the terms with which some member last charged it. Those
// may have come with a request, which an operator does not have. It reports false if the
// counter is neither in use nor banned.
func (d *Decider) LastApplied(now int64, p Place, subject string) (c why.Counter, used bool) {
	pt := d.partAt(now, &p)
	c = why.Counter{Limit: p.Limit, Subject: subject, BannedForSeconds: pt.retryAfter.Seconds()}
	key := pt.key()
	l := d.engine.LastLimit(&key)
	if l == nil {
		return c, pt.refusal == Banned
	}
	var terms Terms
	terms.set(new(l.Rule()))
	usage, verdict := d.engine.Usage(now, l, key)
	c.Terms, c.Used, c.Remaining, c.ResetAfterSeconds = terms.shown(), usage, verdict.Remaining, verdict.ResetAfter.Seconds()
	return c, true
}

// Reset forgives what a counter has used, and lifts its ban, on every member.
func (d *Decider) Reset(now int64, p Place) {
	pt := d.partAt(now, &p)
	d.engine.Reset(now, pt.key())
	if pt.limit.bans != nil {
		pt.known = true // a full table must not keep a ban in force
		d.keepBan(now, pt.limit, &pt.target, pardon(d.engine.Time(now), d.banOf(now, pt.limit, &pt.Subject)), bucket.MaxWindow)
	}
}
