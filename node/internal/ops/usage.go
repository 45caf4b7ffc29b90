package ops

import (
	"cmp"
	"context"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// Usage returns a client's usage of a limit or, if that is empty, of every limit that
// can count the client. Gaps is all that may be missing on this member.
func (o *Operator) Usage(ctx context.Context, now int64, limit string, of api.Subject, gaps []api.Gap) ([]api.Usage, error) {
	rules := o.settings.Rules()
	found, err := read(ctx, now, rules, limit, requestOf(of))
	var all []api.Usage
	for i := range found {
		r := &found[i]
		all = append(all, o.usageOf(now, r, describe(rules, &r.Counter), gaps))
	}
	return all, err
}

func (o *Operator) usageOf(now int64, r *check.Reading, subject string, gaps []api.Gap) api.Usage {
	u := api.Usage{
		Subject:     subject,
		Budget:      r.Record.Budget(),
		Used:        r.Used,
		Previous:    r.Previous,
		Terms:       termsOf(r.Rule).shown(),
		NextAllowed: r.Decision.Allowed && r.Decision.Remaining >= r.Cost,
		Decision:    r.Decision,
	}
	_, bannedFor := o.settings.Rules().CounterAt(now, r.Limit.Name(), r.Subject)
	u.LastApplied, _ = counterOf(r, subject, bannedFor)

	until := time.Unix(0, o.engine.Time(now))
	since := until.Add(-r.Record.Window)
	if r.End != 0 {
		zone := cmp.Or(r.Record.Location, time.UTC)
		u.Start = time.Unix(0, r.Start).In(zone)
		u.End = time.Unix(0, r.End).In(zone)
		since, until = time.Unix(0, r.PreviousStart), u.End
	}
	for _, gap := range gaps {
		if u.Budget && gap.Overlaps(since, until) {
			u.Gaps = append(u.Gaps, gap)
		}
	}
	return u
}

// counterID is a counter, for an operator who has no request that leads to it.
type counterID struct {
	limit   string
	subject check.Subject
}

// counterAt is counterOf for a counter that has yet to be read.
func (o *Operator) counterAt(now int64, id counterID, subject string) (_ why.Counter, used bool) {
	rules := o.settings.Rules()
	counter, bannedFor := rules.CounterAt(now, id.limit, id.subject)
	return counterOf(new(rules.ReadCounter(now, counter)), subject, bannedFor)
}

// counterOf reports false if the counter is neither in use nor banned.
func counterOf(r *check.Reading, subject string, bannedFor time.Duration) (_ why.Counter, used bool) {
	if !r.InUse && bannedFor == 0 {
		return why.Counter{}, false
	}
	c := why.Counter{Limit: r.Limit.Name(), Subject: subject, BannedForSeconds: bannedFor.Seconds()}
	if r.InUse {
		c.Terms = termsOf(r.Rule).shown()
		c.Used = r.Used
		c.Remaining = r.Decision.Remaining
		c.ResetAfterSeconds = r.Decision.ResetAfter.Seconds()
	}
	return c, true
}
