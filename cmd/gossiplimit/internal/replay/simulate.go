package replay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/accesslog"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

const (
	// longestRequest caps a logged duration. A held slot keeps its node busy, so a
	// wild one would have the simulation run through every tick of it.
	longestRequest = time.Hour
	// busyStep is how much busy time is simulated between looks at the context.
	busyStep         = 5 * time.Second
	loneSyncInterval = time.Millisecond
	// lookEvery is how many requests go by between updates of the progress.
	lookEvery = 64
)

// verdict is the decision on one request. The zero value stands for none.
type verdict struct {
	limit   string
	wait    time.Duration // to retry if refused, and in a leaky bucket if not
	reason  node.Reason
	refused bool
	held    bool
}

func inFlightFor(e *accesslog.Entry) time.Duration { return min(e.Duration, longestRequest) }

// decide runs the log under the policy. Since a shadow limit leaves no trace in
// a decision, each is then enforced alone on the requests that were admitted.
func (r *replay) decide(ctx context.Context) (err error) {
	if r.verdicts, err = r.simulate(ctx, "Replaying", r.source, func(int) bool { return true }); err != nil {
		return err
	}
	r.shadowed = make([][]verdict, len(r.source.Limits))
	for i, l := range r.source.Limits {
		if !l.Shadow {
			continue
		}
		alone := *r.source
		l.Shadow = false
		alone.Limits = []policy.Limit{l}
		admitted := func(entry int) bool { return !r.verdicts[entry].refused }
		if r.shadowed[i], err = r.simulate(ctx, "Replaying a shadow limit", &alone, admitted); err != nil {
			return err
		}
	}
	return nil
}

// simulation is one pass of the log through a cluster.
type simulation struct {
	*sim.Cluster
	undecided, inFlight int
}

func (r *replay) simulate(ctx context.Context, stage string, p *policy.Policy, wanted func(entry int) bool) ([]verdict, error) {
	entries := r.log.Entries
	hasSlots := slices.ContainsFunc(p.Limits, func(l policy.Limit) bool { return l.Concurrency != 0 })
	interval := r.opts.node.SyncInterval
	if r.opts.nodes == 1 && !hasSlots {
		// Time is skipped only once a node has synced. A lone node decides the same at
		// any interval, and a short one spares it a sweep of its table every few seconds.
		interval = loneSyncInterval
	}
	cluster, err := sim.New(sim.Config{
		Nodes: r.opts.nodes, Seed: r.opts.seed, Start: entries[0].Time, Policy: p,
		SyncInterval: interval, MaxHold: r.opts.node.MaxHold, ClusterSize: r.opts.nodes,
		// Expired keys are not swept while time is skipped, and must not crowd out live ones.
		MaxKeys: max(node.DefaultMaxKeys, 4*len(entries)*len(p.Limits)),
	})
	if err != nil {
		return nil, err
	}
	s := simulation{Cluster: cluster}
	verdicts := make([]verdict, len(entries))
	for i := range entries {
		if i%lookEvery == 0 {
			r.bar.show(stage, int64(i), int64(len(entries)))
		}
		if !wanted(i) {
			continue
		}
		e := &entries[i]
		if err := s.advance(ctx, e.Time); err != nil {
			return nil, err
		}
		s.undecided++
		err := s.Check(i%r.opts.nodes, r.request(i), func(out sim.Outcome) {
			s.undecided--
			// Only one of the two waits is ever set.
			verdicts[i] = verdict{limit: out.Name, wait: max(out.RetryAfter, out.Delay), reason: out.Reason, refused: !out.Allowed, held: out.Held}
			if out.Allowed && (hasSlots || e.Status != 0) {
				s.finishAfter(out, e.Status, out.Delay+inFlightFor(e))
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if s.undecided > 0 {
		s.Run(max(r.opts.node.MaxHold, node.DefaultStrictHold) + time.Second)
	}
	if s.undecided > 0 {
		return nil, errors.New("a simulated check outlasted its hold")
	}
	return verdicts, nil
}

func (s *simulation) advance(ctx context.Context, to time.Time) error {
	for ctx.Err() == nil && s.Now().Before(to) {
		step := to.Sub(s.Now())
		if s.inFlight > 0 {
			step = min(step, busyStep)
		}
		s.Skip(step)
	}
	return ctx.Err()
}

func (s *simulation) finishAfter(out sim.Outcome, status int, d time.Duration) {
	if d == 0 {
		out.FinishStatus(status)
		return
	}
	s.inFlight++
	s.After(min(d, longestRequest), func() {
		s.inFlight--
		out.FinishStatus(status)
	})
}
