package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// ErrPlanSource is returned when an operator names a token, and the plan source
// cannot say whose it is.
var ErrPlanSource = errors.New("the plan source cannot say whose the token is")

func (n *Node) reportBadAccount(err error) {
	n.ReportMistake(mistakes.BadTerms, err.Error(), "the plan source holds something for one customer that cannot be read, and that is not applied; correct it")
}

// awaitAccount comes before an operator's call that may name a token. It waits for longer than
// a check would: without the token's account, an operator would act on the wrong counter.
func (n *Node) awaitAccount(ctx context.Context, token string) error {
	if n.closed.Load() {
		return ErrClosed
	}
	if token == "" || n.plans == nil {
		return nil
	}
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	p := n.Policy()
	for _, spelling := range slices.Compact([]string{token, scheme.Usual(p, token)}) {
		digest := policy.DigestToken(spelling)
		if _, listed := p.Account(digest); listed {
			return nil
		}
		found, err := n.plans.Fetch(ctx, digest)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrPlanSource, err)
		}
		if found {
			return nil
		}
	}
	return nil
}
