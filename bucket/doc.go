// Package bucket turns counts, a rule and the time into a verdict.
//
// Every algorithm reads the same kind of state, a [crdt.Counter] of charges by
// slice of time, so all of them replicate alike. On one replica:
//
//   - SlidingLog and FixedWindow never admit more than the amount in a window.
//     SlidingLog keeps a charge for up to one fine slice too long.
//   - SlidingWindow assumes that the charges of its oldest slice, a twelfth of
//     the window, were evenly spread. It errs by at most that slice's count.
//   - TokenBucket and LeakyBucket are exact on a clock that ticks in fine slices.
//
// A fine slice is the least power of ten, from 100 µs up, that cuts the window
// into at most 100,000 parts: 1 ms for a minute. Memory depends on the number
// of slices in use, never on the amount.
//
// Time is given in nanoseconds since the Unix epoch. It never runs backwards
// for a key: a time before the key's newest slice is read as that slice's start.
package bucket
