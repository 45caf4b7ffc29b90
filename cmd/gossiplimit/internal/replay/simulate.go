package replay

import (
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
	longestRequest   = time.Hour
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
func (r *replay) decide() (err error) {
	if r.verdicts, err = r.simulate("Replaying", r.source, func(int) bool { return true }); err != nil {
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
		if r.shadowed[i], err = r.simulate("Replaying a shadow limit", &alone, admitted); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) simulate(stage string, p *policy.Policy, wanted func(entry int) bool) ([]verdict, error) {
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
	undecided := 0
	verdicts := make([]verdict, len(entries))
	for i := range entries {
		if i%lookEvery == 0 {
			r.bar.show(stage, int64(i), int64(len(entries)))
		}
		if !wanted(i) {
			continue
		}
		e := &entries[i]
		if ahead := e.Time.Sub(cluster.Now()); ahead > 0 {
			cluster.Skip(ahead)
		}
		undecided++
		err := cluster.Check(i%r.opts.nodes, r.request(i), func(out sim.Outcome) {
			undecided--
			// Only one of the two waits is ever set.
			verdicts[i] = verdict{limit: out.Name, wait: max(out.RetryAfter, out.Delay), reason: out.Reason, refused: !out.Allowed, held: out.Held}
			if out.Allowed && (hasSlots || e.Status != 0) {
				finishAfter(cluster, out.Delay+inFlightFor(e), out, e.Status)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if undecided > 0 {
		cluster.Run(max(r.opts.node.MaxHold, node.DefaultStrictHold) + time.Second)
	}
	if undecided > 0 {
		return nil, errors.New("a simulated check outlasted its hold")
	}
	return verdicts, nil
}

// finishAfter ends a request once it has taken its time.
func finishAfter(cluster *sim.Cluster, took time.Duration, out sim.Outcome, status int) {
	if took == 0 {
		out.FinishStatus(status)
		return
	}
	cluster.After(min(took, longestRequest), func() { out.FinishStatus(status) })
}
