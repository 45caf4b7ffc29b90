package replica

import (
	"context"
	"errors"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
)

// lately is how far back a reset looks for what has refused a client.
const lately = 24 * time.Hour

// Reset is an operator's reset of a client, whose name alone does not lead to the counters
// of its tokens, its users and its addresses. The members' refusals do.
type Reset struct {
	// Inquiry is nil for a global limit or one combination of a list, and the reset is then done.
	*Inquiry
	done map[decide.Place]bool
	// Unplaced is why the client's description led to no counter, if it did not.
	Unplaced error
}

// BeginReset forgives what Usage would show, on every member. Held slots stay. Once the
// Inquiry has heard the members, the driver calls EndReset.
func (r *Replica) BeginReset(ctx context.Context, now int64, limit string, of *decide.Request) (*Reset, error) {
	d := r.Settings.Decider()
	found, unplaced := d.Locate(ctx, limit, of)
	in, err := r.Inquire(ctx, now, limit, of, lately)
	if errors.Is(err, decide.ErrNobody) || of.NamesCombination() {
		in, err = nil, unplaced
	}
	if err != nil {
		return nil, err
	}
	reset := &Reset{Inquiry: in, done: make(map[decide.Place]bool), Unplaced: unplaced}
	for i := range found {
		r.forgive(now, reset, found[i].Place(), d.Describe(found[i].Who()))
	}
	return reset, nil
}

// EndReset forgives the counters that have refused the client, but for those that count
// everyone together. It fails if there has been no counter at all to forgive.
func (r *Replica) EndReset(now int64, reset *Reset) error {
	d := r.Settings.Decider()
	for _, refusal := range reset.heard() {
		// A block refuses whatever is counted, and one on an address reaches other clients' counters.
		if refusal.Subject.Kind != decide.KindGlobal && refusal.Reason != decide.Blocked && !reset.done[refusal.Place()] {
			r.forgive(now, reset, refusal.Place(), d.Show(refusal, reset.client).Subject)
		}
	}
	if len(reset.done) == 0 {
		return reset.Unplaced
	}
	return nil
}

func (r *Replica) forgive(now int64, reset *Reset, p decide.Place, subject string) {
	reset.done[p] = true
	r.Settings.Decider().Reset(now, p)
	r.cfg.Logger.Info("usage reset", "limit", p.Limit, "subject", subject)
}
