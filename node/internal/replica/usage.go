package replica

import (
	"context"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// Usage is node.Usage, which documents it.
type Usage struct {
	Subject     string
	Used        int64
	NextAllowed bool
	decide.Decision
	LastApplied why.Counter
}

// Usage returns a client's usage of a limit or, if that is empty, of every limit that
// can count the client. It changes nothing.
func (r *Replica) Usage(ctx context.Context, now int64, limit string, of *decide.Request) ([]Usage, error) {
	d := r.Settings.Decider()
	found, err := d.Locate(ctx, limit, of)
	var all []Usage
	for i := range found {
		u := Usage{Subject: d.Describe(found[i].Who())}
		u.Used, u.Decision = d.Read(now, &found[i])
		u.NextAllowed = u.Allowed && u.Remaining >= found[i].Cost()
		if last, used := d.LastApplied(now, found[i].Place(), u.Subject); used {
			u.LastApplied = last
		}
		all = append(all, u)
	}
	return all, err
}

// LimitStatus is node.LimitStatus, which documents it.
type LimitStatus struct {
	Name      string
	Decisions map[string]uint64
}

// Decisions returns what each limit has decided.
func (r *Replica) Decisions() (all []LimitStatus) {
	for name, counts := range r.Settings.Decider().Counts() {
		l := LimitStatus{Name: name, Decisions: map[string]uint64{}}
		for reason := range decide.Reasons {
			if count := counts.Load(reason); count > 0 {
				l.Decisions[reason.String()] = count
			}
		}
		all = append(all, l)
	}
	return all
}
