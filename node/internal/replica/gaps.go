package replica

import (
	"errors"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
)

// gapIsNews is how long a gap is a problem. After that only usage tells of it.
const gapIsNews = 24 * time.Hour

// ErrUnread is node.ErrStateUnread.
var ErrUnread = errors.New("the database has not been read yet, so a budget cannot be lowered; try again once it is up")

// unread reports whether there is saved state that the cluster lacks.
func (r *Replica) unread() bool { return r.cfg.Unread != nil && r.cfg.Unread() }

// MayReset returns ErrUnread if a reset of a limit would miss saved usage of a budget.
func (r *Replica) MayReset(limit string) error {
	l := r.Settings.Rules().Find(limit)
	if l != nil && r.unread() && slices.ContainsFunc(l.Tiers, func(t compiled.Tier) bool { return t.Budget.Budget() }) {
		return ErrUnread
	}
	return nil
}

// Gaps returns the times from which usage may be missing, oldest first.
func (r *Replica) Gaps(now int64) (gaps []api.Gap) {
	if r.unread() {
		started := time.Unix(0, r.Engine.Time(min(now, r.started))).UTC()
		gaps = append(gaps, api.Gap{To: started, Cause: "the database has not been read yet"})
	}
	for _, g := range r.Engine.Gaps() {
		gap := api.Gap{To: time.Unix(0, g.To).UTC(), Cause: "the snapshot could not be read"}
		if g.From > 0 {
			gap.From = time.Unix(0, g.From).UTC()
			gap.Cause = "the cluster started from what was saved before it had stopped"
		}
		gaps = append(gaps, gap)
	}
	return gaps
}

// NoteStart comes before the replica's first snapshot, which would otherwise hide a gap. It
// may be repeated.
func (r *Replica) NoteStart(now int64) {
	if !r.cfg.KeepsState || r.startNoted.Swap(true) {
		return
	}
	if err := r.Engine.NoteStart(now); err != nil {
		r.cfg.Logger.Error("cannot note whether usage is missing from before this start", "error", err)
	}
}

// latestGap describes the gap that ended last, if that is news and there are budgets to lack it.
func (r *Replica) latestGap(f *Figures) (found bool, detail string) {
	if !r.Engine.HasBudgets() {
		return false, ""
	}
	for _, gap := range r.Gaps(f.now) {
		if time.Unix(0, f.clock).Sub(gap.To) < gapIsNews {
			found, detail = true, gap.String()
		}
	}
	return found, detail
}
