package engine

import "time"

// A round is a packet to each peer and one back, and then one more with its
// outcome. Without a budget, requests could be amplified into a packet storm.
const (
	// burstRounds is how many rounds may follow each other at once.
	burstRounds = 200
	// askPackets is how many packets a second may open rounds in the long run.
	askPackets = 500

	// The first spend on a key is all that a flood of made-up keys consists of, so
	// its pushes have a far smaller budget, of about one more tick.
	burstFirstPushes = 8
	firstPushEvery   = int64(200 * time.Millisecond)
)

// allowance is a token bucket, kept as the time at which it will be full.
type allowance int64

// left returns how many of its burst tokens it has, each taking every to refill.
func (a allowance) left(now, every, burst int64) int64 {
	return burst - (max(0, int64(a)-now)+every-1)/every
}

func (a *allowance) take(now, every int64) { *a = allowance(max(int64(*a), now) + every) }

// budget limits the rounds and pushes that a replica starts. The top half of it
// may go on what only makes counts more exact. The bottom half is kept for rounds
// without which a client within its limit would have to be guessed at.
type budget struct {
	rounds, firstPushes allowance
}

func (b *budget) init(now int64) { b.rounds, b.firstPushes = allowance(now), allowance(now) }

func (e *Engine) roundEvery() int64 {
	return max(1, e.members.Load()-1) * int64(time.Second) / askPackets
}

func (e *Engine) roundsLeft(now int64) int64 {
	return e.rounds.budget.rounds.left(now, e.roundEvery(), burstRounds)
}

func (e *Engine) roundsAreCheap(now int64) bool { return e.roundsLeft(now) > burstRounds/2 }
