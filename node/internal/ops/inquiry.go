package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// InquiryPatience is how long a driver waits for the members' refusals, so that an
// operator has an answer within a second.
const InquiryPatience = 700 * time.Millisecond

var errNobody = errors.New("name a client, a token, an address or a key")

// Inquiry is an operator's question about a client's refusals. The driver calls every
// member with its Body, on wire.TopicRefusals, and gives the replies to Hear.
type Inquiry struct {
	Body []byte

	wanted     wanted
	client     string
	from       int64 // the Time that it looks back to
	answers    []answer
	unanswered []string
}

// Inquire begins an inquiry into a time up to now, under a limit or, if that is empty, all.
func (o *Operator) Inquire(ctx context.Context, now int64, limit string, of api.Subject, since time.Duration) (*Inquiry, error) {
	if since <= 0 {
		return nil, errors.New("ask about a positive time, such as an hour")
	}
	w, client, err := want(ctx, o.settings.Rules(), limit, requestOf(of))
	if err != nil {
		return nil, err
	}
	from := o.engine.Time(now) - int64(since)
	body, err := json.Marshal(query{wanted: w, Limit: limit, Since: minuteOf(from)})
	return &Inquiry{Body: body, wanted: w, client: client, from: from}, err
}

// want returns whose refusals a request means, and its client's name if it has one. An
// operator need not know whether the application gave some text as a name, a key or a value.
func want(ctx context.Context, rules *check.Rules, limit string, req *api.Request) (w wanted, client string, err error) {
	switch {
	case limit != "" && rules.Find(limit) == nil && !rules.Policy().CallSiteLimits:
		return w, "", rules.UnknownLimit()
	case !check.NamesClient(req):
		return w, "", errNobody
	case isToken(rules, req.Client):
		return w, "", ErrTokenAsClient
	}
	add := func(text string, kinds ...check.Kind) {
		for _, kind := range kinds {
			if text != "" {
				w.Tags = append(w.Tags, tagOf(check.SubjectOf(kind, text)))
			}
		}
	}
	add(req.Client, check.KindClient, check.KindValue)
	add(req.Token, check.KindToken, check.KindClient, check.KindValue)
	add(scheme.Usual(rules.Policy(), req.Token), check.KindToken)
	addr := req.Addr.Unmap()
	if req.Key != "" && !namesCombination(req) {
		add(req.Key, check.KindClient, check.KindToken, check.KindValue)
		addr = check.ParseAddress(req.Key)
	}
	if addr.IsValid() {
		w.Tags = append(w.Tags, tagOf(rules.AddressSubject(addr)))
		add(addr.String(), check.KindClient)
	}
	s := rules.Identify(ctx, req)
	if s.Verified && s.Client != "" {
		w.Account = tagOf(s.Name())
	}
	return w, s.Client, nil
}

// Hear takes the members' replies. Addr names a member for the operator.
func (in *Inquiry) Hear(replies []gossip.Reply, addr func(store.ID) string) {
	for _, reply := range replies {
		var a answer
		err := cmp.Or(reply.Err, json.Unmarshal(reply.Body, &a))
		if err != nil || slices.ContainsFunc(a.Series, func(s series) bool { return !s.Subject.Valid() }) {
			in.unanswered = append(in.unanswered, addr(reply.From))
		} else {
			in.answers = append(in.answers, a)
		}
	}
	slices.Sort(in.unanswered)
}

// heard returns every refusal that the members have told of.
func (in *Inquiry) heard() (all []*refusal) {
	for _, a := range in.answers {
		for i := range a.Series {
			all = append(all, &a.Series[i].refusal)
		}
	}
	return all
}

// Report sums up an inquiry that has heard the members.
func (o *Operator) Report(now int64, in *Inquiry) why.Report {
	var since time.Time
	if kept := keptSince(in.answers); kept > in.from {
		since = time.Unix(0, kept).UTC()
	}
	var lost loss
	var noLookup int64
	for _, a := range in.answers {
		lost.note(true, a.Lost.Known)
		lost.note(false, a.Lost.Strangers)
		noLookup += a.NoLookup
	}
	return why.Report{
		NoLookup:       noLookup,
		Refusals:       in.counts(o.settings.Rules()),
		Counters:       o.countersOf(now, in),
		Overrides:      o.overridesOf(now, in),
		Members:        len(in.answers) + len(in.unanswered),
		Unanswered:     append([]string{}, in.unanswered...),
		Since:          since,
		KnownSince:     after(lost.Known),
		StrangersSince: after(lost.Strangers),
	}
}

func startOf(minute uint32) time.Time { return time.Unix(int64(minute)*60, 0).UTC() }

func after(lost uint32) time.Time {
	if lost == 0 {
		return time.Time{}
	}
	return startOf(lost + 1)
}

// counts sums the refusals of all members, by minute and by how they are shown.
func (in *Inquiry) counts(rules *check.Rules) []why.Count {
	type line struct {
		minute uint32
		why.Refusal
	}
	sums := make(map[line]why.Count)
	for _, a := range in.answers {
		here := make(map[line]int64)
		for i := range a.Series {
			shown := a.Series[i].show(rules, in.client)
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

// countersOf returns how the counters that have refused stand now.
func (o *Operator) countersOf(now int64, in *Inquiry) []why.Counter {
	all := []why.Counter{}
	seen := make(map[counterID]bool)
	for _, r := range in.heard() {
		id := counterID{r.Limit, r.Subject}
		if seen[id] {
			continue
		}
		seen[id] = true
		if c, used := o.counterAt(now, id, r.show(o.settings.Rules(), in.client).Subject); used {
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b why.Counter) int {
		return cmp.Or(cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Subject, b.Subject))
	})
	return all
}

// overridesOf returns the overrides of the client, and of all by which it was refused.
func (o *Operator) overridesOf(now int64, in *Inquiry) []why.Override {
	meant := map[tag]bool{in.wanted.Account: true}
	for _, t := range in.wanted.Tags {
		meant[t] = true
	}
	for _, r := range in.heard() {
		meant[r.Tags.First] = true
		meant[r.Tags.Token] = true
		meant[r.Tags.Address] = true
	}
	delete(meant, 0)
	all := []why.Override{}
	for _, a := range o.settings.overridesOf(now, func(s check.Subject) bool { return meant[tagOf(s)] }) {
		all = append(all, why.Override{ID: a.ID, Limit: a.Limit, Subject: a.Subject, Block: a.Block, Reason: a.Reason, Until: a.Until})
	}
	return all
}
