package decide

import (
	"context"

	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// impatient spares a check the wait for a second lookup, which goes on without it.
var impatient = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// respell takes a token that has no account as it was sent in its usual spelling. The sent
// one comes first, since a stored digest does not show how its token was spelt.
func (d *Decider) respell(w *who) {
	usual := scheme.Usual(d.policy, w.sent)
	if usual == w.sent || d.overrides(subjectOf(KindToken, w.token)) {
		return
	}
	pending := w.planUnknown
	w.token = policy.DigestToken(usual)
	d.findAccount(impatient, w)
	w.planUnknown = !w.verified && (pending || w.planUnknown)
}

// overrides reports whether an operator's override or block names a subject.
func (d *Decider) overrides(s Subject) bool {
	_, found := d.blocks[s]
	for i := 0; i < len(d.limits) && !found; i++ {
		_, found = d.limits[i].overrides[s]
	}
	return found
}

// usualToken is what a block under every limit names, so that it stops every spelling.
func (d *Decider) usualToken(token string) Subject {
	return subjectOf(KindToken, policy.DigestToken(scheme.Usual(d.policy, token)))
}
