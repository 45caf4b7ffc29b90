package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
)

// firstPoll is the first wait after a refusal that names no time. It doubles.
const firstPoll = 5 * time.Millisecond

// The errors that end a wait, which package node documents.
var (
	ErrNeverAdmitted = errors.New("no wait would admit the request")
	ErrTooLate       = fmt.Errorf("the request's turn would come after its deadline: %w", context.DeadlineExceeded)
)

// Retry is when a refused request should be checked again.
type Retry struct {
	check.Obstacle
	After time.Duration
}

// Retry is for a check that has been refused, after as many earlier refusals. It looks again
// at least every sync interval, since a new policy, a reset or a peer's refund may end the
// wait early. If the wait is hopeless it returns why, and the driver ends the check.
func (r *Replica) Retry(ck *check.Check, refusals int, patience time.Duration) (Retry, error) {
	o, longest := ck.Obstacle(), r.cfg.Engine.SyncInterval
	if err := hopeless(&o, patience); err != nil {
		return Retry{}, err
	}
	pause := min(firstPoll<<min(refusals, 30), longest)
	if o.RetryAfter > 0 {
		pause = min(o.RetryAfter, longest)
	}
	if r.Engine.Members() > 1 {
		// Every node's first waiter is told the same instant.
		spread := min(pause, max(0, patience-pause)) / 8
		pause += time.Duration(float64(spread) * float64(ck.Random(r.cfg.Engine.ID)) / (1 << 64))
	}
	return Retry{Obstacle: o, After: pause}, nil
}

func hopeless(o *check.Obstacle, patience time.Duration) error {
	switch {
	case o.Final:
		return fmt.Errorf("%w: limit %q of %d refuses it as %v", ErrNeverAdmitted, o.Name, o.Limit, o.Reason)
	case o.Late, o.RetryAfter > patience:
		return ErrTooLate
	}
	return nil
}
