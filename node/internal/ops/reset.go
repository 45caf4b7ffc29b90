package ops

import (
	"context"
	"errors"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
)

// lately is how far back a reset looks for what has refused a client.
const lately = 24 * time.Hour

// Reset is an operator's reset of a client, whose name alone does not lead to the counters
// of its tokens, its users and its addresses. The members' refusals do.
type Reset struct {
	// Inquiry is nil for a global limit or one combination of a list, and the reset is then done.
	*Inquiry
	// Unplaced is why the client's description led to no counter, if it did not.
	Unplaced error

	// limit is the one that the operator has named, if any.
	limit string
	done  map[counterID]bool
}

// BeginReset forgives what Usage would show, on every member. Held slots stay, and so does a
// budget unless it is the limit named. Once the Inquiry has heard the members, the driver calls EndReset.
func (o *Operator) BeginReset(ctx context.Context, now int64, limit string, of api.Subject) (*Reset, error) {
	rules, req := o.settings.Rules(), requestOf(of)
	found, unplaced := read(ctx, now, rules, limit, req)
	in, err := o.Inquire(ctx, now, limit, of, lately)
	if errors.Is(err, errNobody) || namesCombination(req) {
		in, err = nil, unplaced
	}
	if err != nil {
		return nil, err
	}
	reset := &Reset{Inquiry: in, Unplaced: unplaced, limit: limit, done: make(map[counterID]bool)}
	for i := range found {
		c := &found[i].Counter
		o.forgive(now, reset, counterID{c.Limit.Name(), c.Subject}, describe(rules, c))
	}
	return reset, nil
}

// EndReset forgives the counters that have refused the client, but for those that count
// everyone together. It fails if there has been no counter at all to forgive.
func (o *Operator) EndReset(now int64, reset *Reset) error {
	for _, r := range reset.heard() {
		// A block refuses whatever is counted, and one on an address reaches other clients' counters.
		if r.Subject.Kind == check.KindGlobal || r.Reason == api.Blocked {
			continue
		}
		o.forgive(now, reset, counterID{r.Limit, r.Subject}, r.show(o.settings.Rules(), reset.client).Subject)
	}
	if len(reset.done) == 0 {
		return reset.Unplaced
	}
	return nil
}

// forgive resets a counter, unless the reset has already.
func (o *Operator) forgive(now int64, reset *Reset, id counterID, subject string) {
	if reset.done[id] {
		return
	}
	reset.done[id] = true
	rules := o.settings.Rules()
	counter, _ := rules.CounterAt(now, id.limit, id.subject)
	if reset.limit == "" && rules.ReadCounter(now, counter).Record.Budget() {
		return
	}
	counter.Forgive(now)
	o.log.Info("usage reset", "limit", id.limit, "subject", subject)
}
