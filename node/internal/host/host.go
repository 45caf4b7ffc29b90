// Package host is what a node needs of the machine: a clock with timers, and a network.
// Package nodetest gives a node others than the real ones.
package host

import (
	"context"
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/transport"
)

// Never is a wait that does not end.
const Never time.Duration = math.MaxInt64

// Clock tells the time, and runs a node's background work.
type Clock interface {
	Now() time.Time
	// Timer is for a wait that a caller has asked for.
	Timer(at time.Time) Timer
	// BriefTimer is for a wait on the node's peers, which is needless once done is closed.
	// A test's clock moves there by itself if nothing else can end the wait.
	BriefTimer(at time.Time, done <-chan struct{}) Timer
	// Loop does some work after a first wait, again after each wait that the work
	// returns, and whenever it is woken.
	Loop(first time.Duration, work func() (again time.Duration)) Loop
}

// Timer sends on C when its time has come, unless it is stopped.
type Timer struct {
	C    <-chan time.Time
	Stop func() bool
}

// Loop is work that recurs. It never runs beside itself.
type Loop interface {
	// Wake does not block.
	Wake()
	// Stop returns once the work is not running, and never will again.
	Stop()
}

// Signal wakes one goroutine. It needs a capacity of 1.
type Signal chan struct{}

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// IsClosed is for a channel that nothing is sent on.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Network is a node's end of the cluster. Its methods are a transport.Transport's.
type Network interface {
	Send(to uint64, msg []byte) error
	SendReliable(to uint64, msg []byte) error
	Drain(done <-chan struct{})
	SeedsTried() <-chan struct{}
	Addr() string
	Members() []transport.Member
	Stats() transport.Stats
	Close(context.Context) error
}

// Host replaces the machine.
type Host struct {
	Clock Clock
	// Connect stands for transport.Start.
	Connect func(Member) Network
}

// Member is a node as its host sees it.
type Member struct {
	ID      uint64
	Handler transport.Handler
	// Idle reports whether time may pass without the node's periodic work.
	Idle func() bool
}

type hostKey struct{}

// With returns a context that makes node.Start use h. It travels so, and not in
// node.Config, to stay out of the public API.
func With(ctx context.Context, h *Host) context.Context { return context.WithValue(ctx, hostKey{}, h) }

// From returns what was given to With, or nil.
func From(ctx context.Context) *Host {
	h, _ := ctx.Value(hostKey{}).(*Host)
	return h
}

// System is the clock of package time.
type System struct {
	// Punctual makes loops keep brief waits to well within a millisecond. It uses a timer
	// of the operating system's, which a synctest bubble cannot wait for.
	Punctual bool
}

// Now implements Clock.
func (System) Now() time.Time { return time.Now() }

// Timer implements Clock.
func (System) Timer(at time.Time) Timer {
	t := time.NewTimer(time.Until(at))
	return Timer{C: t.C, Stop: t.Stop}
}

// BriefTimer implements Clock.
func (s System) BriefTimer(at time.Time, _ <-chan struct{}) Timer { return s.Timer(at) }
