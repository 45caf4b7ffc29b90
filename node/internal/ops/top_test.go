package ops

import (
	"fmt"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
)

func TestAFloodDoesNotGrowARoster(t *testing.T) {
	const clients = 20_000
	l := newLone(t, "1000/hour", nil)
	rules := l.settings.Rules()
	remembered := func() (n int) {
		for i := range clients {
			c, _ := rules.CounterAt(l.now, "api", check.SubjectOf(check.KindClient, fmt.Sprint(i)))
			if _, known := c.Limit.Identity(c.Key()); known {
				n++
			}
		}
		return n
	}
	for i := range clients {
		l.send(&api.Request{Client: fmt.Sprint(i)}, false)
		if i%4000 == 3999 {
			if n := remembered(); n > 3*check.RosterSize {
				t.Fatalf("%d of %d clients are remembered", n, i+1)
			}
			l.now += int64(time.Second)
			rules.TidyRosters(l.now)
		}
	}
	if n := remembered(); n < check.RosterSize {
		t.Errorf("only %d clients are remembered", n)
	}
}
