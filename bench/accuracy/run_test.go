package accuracy

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// slow is the wait that nearly every honest check must stay within.
const slow = 2 * ms

// tally is what became of one client's requests.
type tally struct {
	sent, refused, held, slow int
	cost                      int // of each
	longest                   time.Duration
	admitted                  []time.Duration
	flying, mostFlying        int
}

func (t *tally) count(o sim.Outcome, now time.Duration) {
	t.longest = max(t.longest, o.Waited)
	if o.Waited > 0 {
		t.held++
	}
	if o.Waited > slow {
		t.slow++
	}
	if o.Allowed {
		t.admitted = append(t.admitted, now)
	} else {
		t.refused++
	}
}

// peak is the most that was admitted in any one window.
func (t *tally) peak(window time.Duration) (most int) {
	for first, last := 0, 0; last < len(t.admitted); last++ {
		for t.admitted[last]-t.admitted[first] >= window {
			first++
		}
		most = max(most, (last-first+1)*t.cost)
	}
	return most
}

// run is a workload on one cluster, behind a load balancer.
type run struct {
	Workload
	cluster *sim.Cluster
	began   time.Time
	dice    dice
	// frozen has, for each node that is frozen, the work that it will find when it goes on.
	frozen map[int][]func()

	clients []tally
	packets uint64
	err     error // the first
}

// play sends the requests, and lets the last of them end.
func (t Trial) play(w Workload, all []arrival, clients int) (*run, error) {
	p, err := policy.Parse(w.policy())
	if err != nil {
		return nil, err
	}
	c, err := sim.New(sim.Config{Nodes: t.Nodes, Seed: t.Seed, MaxHold: t.MaxHold, Network: t.Network.Links, Policy: p})
	if err != nil {
		return nil, err
	}
	r := &run{
		Workload: w, cluster: c, began: c.Now(), dice: dice{rand.New(rand.NewPCG(t.Seed, 1))},
		frozen: map[int][]func(){}, clients: make([]tally, clients),
	}
	r.planFaults(t.Network)
	before := c.Stats().Packets
	for _, a := range all {
		c.Run(a.at - r.elapsed())
		r.send(a)
	}
	c.Run(max(0, w.length-r.elapsed()) + 300*ms)
	r.packets = c.Stats().Packets - before
	return r, r.err
}

func (r *run) elapsed() time.Duration { return r.cluster.Now().Sub(r.began) }

func (r *run) planFaults(n Network) {
	c := r.cluster
	if n.crash {
		c.After(r.length/2, func() { c.Crash(c.Nodes() - 1) })
	}
	if n.freeze == 0 {
		return
	}
	for number := range c.Nodes() {
		for at := r.dice.within(2 * time.Second); at < r.length; at += time.Second + r.dice.within(2*time.Second) {
			c.After(at, func() { r.freeze(number, n.freeze) })
		}
	}
}

func (r *run) freeze(number int, d time.Duration) {
	r.cluster.Pause(number)
	r.frozen[number] = nil
	r.cluster.After(d, func() {
		backlog := r.frozen[number]
		delete(r.frozen, number)
		r.cluster.Resume(number)
		for _, work := range backlog {
			work()
		}
	})
}

// on has a node do some work, as soon as it can.
func (r *run) on(number int, work func()) {
	if backlog, frozen := r.frozen[number]; frozen {
		r.frozen[number] = append(backlog, work)
		return
	}
	work()
}

func (r *run) send(a arrival) {
	a.node %= r.cluster.Nodes()
	if _, frozen := r.frozen[a.node]; !frozen && !r.cluster.Running(a.node) {
		a.node = r.dice.IntN(r.cluster.Nodes() - 1)
	}
	t := &r.clients[a.client]
	if a.at < r.unscored {
		t = new(tally)
	}
	t.sent++
	t.cost = a.cost
	r.on(a.node, func() {
		req := node.Request{Token: strconv.Itoa(a.client), Cost: int64(a.cost)}
		err := r.cluster.Check(a.node, req, func(o sim.Outcome) {
			t.count(o, r.elapsed())
			if r.slots > 0 {
				r.serve(a, t, o)
			}
		})
		r.err = cmp.Or(r.err, err)
	})
}

// serve holds an admitted request's slot for its time. A worker that was refused waits as long.
func (r *run) serve(a arrival, t *tally, o sim.Outcome) {
	if o.Allowed {
		t.flying++
		t.mostFlying = max(t.mostFlying, t.flying)
	}
	end := func() {
		if o.Allowed {
			t.flying--
			o.Finish()
		}
		// A worker whose node has died under it gets no answer, and stops.
		if a.worker && r.cluster.Running(a.node) && r.elapsed() < r.length {
			a.node = r.dice.IntN(r.cluster.Nodes())
			r.cluster.After(100*us, func() { r.send(a) })
		}
	}
	r.cluster.After(r.service, func() { r.on(a.node, end) })
}
