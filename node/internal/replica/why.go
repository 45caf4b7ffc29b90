package replica

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/refusals"
	"github.com/gossiplimit/gossiplimit/node/why"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// InquiryPatience is how long a driver waits for the members' refusals, so that an
// operator has an answer within a second.
const InquiryPatience = 700 * time.Millisecond

// maxTags is well above what one subject has, and bounds the cost of a search.
const maxTags = 64

// record keeps the refusals of a check that has ended.
func (r *Replica) record(c *Call) {
	d, minute := r.Settings.Decider(), refusals.MinuteOf(r.Engine.Time(c.Began()))
	d.Refusals(&c.Check, func(m decide.Mark) {
		r.refusals.Add(minute, m, func() decide.Refusal { return d.Refusal(&c.Check, m) })
	})
}

// Refusals returns the refusals of a check that has ended, in words.
func (r *Replica) Refusals(c *Call) (all []why.Refusal) {
	d := r.Settings.Decider()
	client, _, _ := c.Sender()
	d.Refusals(&c.Check, func(m decide.Mark) { all = append(all, d.Show(new(d.Refusal(&c.Check, m)), client)) })
	return all
}

func (r *Replica) answerInquiry(_ int64, body []byte) ([]byte, error) {
	var q refusals.Query
	if err := json.Unmarshal(body, &q); err != nil {
		return nil, err
	}
	if len(q.Tags) > maxTags {
		return nil, wire.ErrOversized
	}
	return json.Marshal(r.refusals.Find(&q))
}

// Inquiry is an operator's question about a client's refusals. The driver calls every
// member with its Body, on wire.TopicRefusals, and gives the replies to Hear.
type Inquiry struct {
	Body []byte

	wanted     decide.Wanted
	client     string
	answers    []refusals.Answer
	unanswered []string
}

// Inquire begins an inquiry into a time up to now, under a limit or, if that is empty, all.
func (r *Replica) Inquire(ctx context.Context, now int64, limit string, of *decide.Request, since time.Duration) (*Inquiry, error) {
	if since <= 0 {
		return nil, errors.New("ask about a positive time, such as an hour")
	}
	wanted, client, err := r.Settings.Decider().Want(ctx, limit, of)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(refusals.Query{Wanted: wanted, Limit: limit, Since: refusals.MinuteOf(r.Engine.Time(now) - int64(since))})
	return &Inquiry{Body: body, wanted: wanted, client: client}, err
}

// Hear takes the members' replies. Addr names a member for the operator.
func (in *Inquiry) Hear(replies []engine.Reply, addr func(engine.ID) string) {
	for _, reply := range replies {
		var a refusals.Answer
		err := cmp.Or(reply.Err, json.Unmarshal(reply.Body, &a))
		if err != nil || slices.ContainsFunc(a.Series, func(s refusals.Series) bool { return !s.Valid() }) {
			in.unanswered = append(in.unanswered, addr(reply.From))
		} else {
			in.answers = append(in.answers, a)
		}
	}
	slices.Sort(in.unanswered)
}

// heard returns every refusal that the members have told of.
func (in *Inquiry) heard() (all []*decide.Refusal) {
	for _, a := range in.answers {
		for i := range a.Series {
			all = append(all, &a.Series[i].Refusal)
		}
	}
	return all
}

// refusing returns one refusal by each counter.
func (in *Inquiry) refusing() (all []*decide.Refusal) {
	seen := make(map[decide.Place]bool)
	for _, r := range in.heard() {
		if !seen[r.Place()] {
			seen[r.Place()], all = true, append(all, r)
		}
	}
	return all
}

// Report sums up an inquiry that has heard the members.
func (r *Replica) Report(now int64, in *Inquiry) why.Report {
	d, lost := r.Settings.Decider(), refusals.LostIn(in.answers)
	return why.Report{
		Refusals: in.counts(d), Counters: in.counters(now, d), Overrides: r.overridesOf(now, in),
		Members: len(in.answers) + len(in.unanswered), Unanswered: append([]string{}, in.unanswered...),
		KnownSince: after(lost.Known), StrangersSince: after(lost.Strangers),
	}
}

func startOf(minute uint32) time.Time { return time.Unix(int64(minute)*60, 0).UTC() }

func after(lost uint32) time.Time {
	if lost == 0 {
		return time.Time{}
	}
	return startOf(lost + 1)
}

func (in *Inquiry) counts(d *decide.Decider) []why.Count {
	type line struct {
		minute uint32
		why.Refusal
	}
	sums := make(map[line]why.Count)
	for _, a := range in.answers {
		here := make(map[line]int64)
		for i := range a.Series {
			shown := d.Show(&a.Series[i].Refusal, in.client)
			for minute, count := range a.Series[i].Counts {
				here[line{minute, shown}] += count
			}
		}
		for l, count := range here {
			sums[l] = why.Count{Minute: startOf(l.minute), Refusal: l.Refusal, Count: sums[l].Count + count, Members: sums[l].Members + 1}
		}
	}
	all := slices.AppendSeq([]why.Count{}, maps.Values(sums))
	slices.SortFunc(all, func(a, b why.Count) int {
		return cmp.Or(a.Minute.Compare(b.Minute), cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Subject, b.Subject),
			cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.From, b.From), cmp.Compare(a.Terms.Amount, b.Terms.Amount))
	})
	return all
}

func (in *Inquiry) counters(now int64, d *decide.Decider) []why.Counter {
	all := []why.Counter{}
	for _, r := range in.refusing() {
		if c, used := d.LastApplied(now, r.Place(), d.Show(r, in.client).Subject); used {
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b why.Counter) int {
		return cmp.Or(cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Subject, b.Subject))
	})
	return all
}

func (r *Replica) overridesOf(now int64, in *Inquiry) []why.Override {
	tags := map[decide.Tag]bool{in.wanted.Account: true}
	for _, tag := range in.wanted.Tags {
		tags[tag] = true
	}
	for _, refusal := range in.heard() {
		t := refusal.Tags
		tags[t.First], tags[t.Token], tags[t.Address] = true, true, true
	}
	delete(tags, 0)
	all := []why.Override{}
	for _, o := range r.Settings.Overrides(now) {
		if subject := (decide.Subject{Kind: o.Kind, Digest: o.Digest}); tags[subject.Tag()] {
			all = append(all, why.Override{ID: o.ID(), Limit: o.Limit, Subject: o.Label, Block: o.Block, Reason: o.Reason, Until: o.Ends()})
		}
	}
	return all
}
