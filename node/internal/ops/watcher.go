package ops

import (
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

// Watcher is all that watches checks. It is safe for concurrent use.
type Watcher struct {
	engine   *engine.Engine
	notices  *Notices
	refusals record
}

// NewWatcher returns a watcher that has seen nothing.
func NewWatcher(e *engine.Engine, notices *Notices) *Watcher {
	return &Watcher{engine: e, notices: notices}
}

// Observe looks at a check that has ended. It has nothing to do unless the check is Notable.
func (w *Watcher) Observe(ck *check.Check) {
	if ck.Marked() && ck.Charged() {
		w.notices.Observe(ck)
	}
	if ck.Refusing() {
		w.record(ck)
	}
}

func (w *Watcher) record(ck *check.Check) {
	minute := minuteOf(w.engine.Time(ck.Began()))
	for i := range ck.Parts {
		if pt := &ck.Parts[i]; pt.RefusedAs != api.Allowed {
			b := briefOf(ck, pt)
			w.refusals.add(minute, b, func() refusal { return refusalOf(ck, pt, b) })
		}
	}
}
