//go:build !race

package httplimit_test

import (
	"testing"

	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// The race detector makes sync.Pool drop what it is given, which changes the count.
func TestAllocations(t *testing.T) {
	bare := testing.AllocsPerRun(1000, exchange(t, "", 1, 200))
	if added := testing.AllocsPerRun(1000, exchange(t, threeLimits(2, roomy), 2, 200)) - bare; added > 6 {
		t.Errorf("three limits add %v allocations, want at most 6", added)
	}
	if added := testing.AllocsPerRun(1000, exchange(t, threeLimits(1, "1/day"), 1, 429)) - bare; added > 12 {
		t.Errorf("a refusal adds %v allocations, want at most 12", added)
	}
}

func TestOwnRefusalAllocatesOnlyItsCopy(t *testing.T) {
	text := threeLimits(1, "1/day")
	usual := testing.AllocsPerRun(1000, exchange(t, text, 1, 429))
	own := testing.AllocsPerRun(1000, exchange(t, text, 1, 429, httplimit.WithRefusal(httplimit.Refuse)))
	if own-usual > 2 {
		t.Errorf("it adds %v allocations, want at most 2", own-usual)
	}
}
