package nodetest

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/host"
)

// A long advance does the periodic work only for this long at its start and at its end,
// if the nodes have nothing else to do.
const worked = 2 * time.Second

// machine is a host.Clock that a test moves. One goroutine does all of the nodes'
// background work and delivers their messages, so the machine knows when all is done.
type machine struct {
	epoch   time.Time
	elapsed atomic.Int64 // a time.Duration, which only that goroutine changes
	idle    func() bool  // no node needs its periodic work
	running sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	jobs    []func()
	alarms  []*alarm
	// The clock is on its way from origin to goal.
	origin, goal time.Duration
	resting      bool
	stopped      bool
}

// alarm is a timer, or the next run of a loop.
type alarm struct {
	at   time.Duration
	ring func()
	// periodic work may be put off, while a brief wait draws the clock on until done is closed.
	periodic, brief bool
	done            <-chan struct{}
}

func newMachine(epoch time.Time) *machine {
	m := &machine{epoch: epoch}
	m.changed.L = &m.mu
	m.running.Go(m.run)
	return m
}

func (m *machine) now() time.Duration { return time.Duration(m.elapsed.Load()) }

func (m *machine) Now() time.Time { return m.epoch.Add(m.now()) }

// change alters what the machine has to do.
func (m *machine) change(alter func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	alter()
	m.resting = false
	m.changed.Broadcast()
}

// do queues a job, and does not wait for it.
func (m *machine) do(job func()) { m.change(func() { m.jobs = append(m.jobs, job) }) }

func (m *machine) advance(d time.Duration) {
	m.change(func() { m.origin, m.goal = m.now(), max(m.goal, m.now())+d })
	m.mu.Lock()
	defer m.mu.Unlock()
	for !m.resting && !m.stopped {
		m.changed.Wait()
	}
}

func (m *machine) stop() {
	m.change(func() { m.stopped = true })
	m.running.Wait()
}

func (m *machine) run() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for !m.stopped {
		job := m.next()
		if job == nil {
			m.resting = true
			m.changed.Broadcast()
			m.changed.Wait()
			continue
		}
		m.mu.Unlock()
		job()
		m.mu.Lock()
	}
}

// next returns the job that is due, and moves the clock to it. It returns nil if there
// is none before the goal.
func (m *machine) next() func() {
	if len(m.jobs) > 0 {
		job := m.jobs[0]
		m.jobs = m.jobs[1:]
		return job
	}
	var first *alarm
	until := max(m.goal, m.now())
	for _, a := range m.alarms {
		if first == nil || a.at < first.at {
			first = a
		}
		if a.brief && !host.IsClosed(a.done) {
			until = max(until, a.at)
		}
	}
	if first == nil || first.at > until {
		// A brief wait would have had an alarm, so this is the goal.
		m.elapsed.Store(int64(until))
		return nil
	}
	m.elapsed.Store(int64(max(m.now(), first.at)))
	m.cancel(first)
	if m.now() < m.origin+worked || m.now() > m.goal-2*worked {
		return first.ring
	}
	return func() {
		first.ring()
		m.do(m.skip)
	}
}

// skip jumps to shortly before the goal or the next timer, if the nodes are idle. It puts
// off their periodic work by as much.
func (m *machine) skip() {
	if !m.idle() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	target := m.goal
	for _, a := range m.alarms {
		if !a.periodic {
			target = min(target, a.at)
		}
	}
	gap := target - worked - m.now()
	if gap <= 0 || len(m.jobs) > 0 {
		return
	}
	m.elapsed.Add(int64(gap))
	for _, a := range m.alarms {
		if a.periodic {
			a.at += gap
		}
	}
}

// cancel reports whether the alarm was still set. The caller holds mu.
func (m *machine) cancel(a *alarm) bool {
	before := len(m.alarms)
	m.alarms = slices.DeleteFunc(m.alarms, func(other *alarm) bool { return other == a })
	return len(m.alarms) < before
}

func (m *machine) Timer(at time.Time) host.Timer { return m.timer(&alarm{at: at.Sub(m.epoch)}) }

func (m *machine) BriefTimer(at time.Time, done <-chan struct{}) host.Timer {
	return m.timer(&alarm{at: at.Sub(m.epoch), brief: true, done: done})
}

func (m *machine) timer(a *alarm) host.Timer {
	c := make(chan time.Time, 1)
	a.ring = func() { c <- m.Now() }
	m.change(func() { m.alarms = append(m.alarms, a) })
	return host.Timer{C: c, Stop: func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.cancel(a)
	}}
}

// loop is a host.Loop on the machine's goroutine.
type loop struct {
	machine *machine
	alarm   alarm
	work    func() time.Duration

	mu      sync.Mutex // held while it works
	stopped bool
}

func (m *machine) Loop(first time.Duration, work func() time.Duration) host.Loop {
	l := &loop{machine: m, work: work}
	l.alarm = alarm{ring: l.run, periodic: true}
	l.setAlarm(first)
	return l
}

func (l *loop) setAlarm(wait time.Duration) {
	m := l.machine
	m.change(func() {
		m.cancel(&l.alarm)
		if wait != host.Never {
			// Work that asks to run again at once must not hold the clock still for ever.
			l.alarm.at = m.now() + max(1, wait)
			m.alarms = append(m.alarms, &l.alarm)
		}
	})
}

func (l *loop) run() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.stopped {
		l.setAlarm(l.work())
	}
}

func (l *loop) Wake() { l.machine.do(l.run) }

func (l *loop) Stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.setAlarm(host.Never)
}
