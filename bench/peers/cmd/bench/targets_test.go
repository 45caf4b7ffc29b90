package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/bench"
	"github.com/gossiplimit/gossiplimit/bench/peers/local"
)

func TestVerdicts(t *testing.T) {
	s, r := options{}.scale(), new(results)
	for i, c := range local.Contenders() {
		for _, noise := range []float64{1, 1, 9 - 2*float64(i)} {
			r.add("local", c.Name, []bench.Figure{
				{Name: timeName(1, 1), Value: noise * []float64{120, 300, 100, 50}[i]},
				{Name: timeName(100_000, 1), Value: noise * []float64{120, 300, 100, 50}[i]},
			})
		}
	}
	r.add("stalls", local.Ours, []bench.Figure{{Name: "checks over 2 ms", Value: 8}, {Name: "control's checks over 2 ms", Value: 7}})
	r.add("cluster", local.Ours, []bench.Figure{{Name: "% of a core a node", Value: 1}})
	r.fail("cluster", local.Ours)

	var out strings.Builder
	printTargets(&out, targets(r, s), false)
	want := regexp.MustCompile(`^\nTARGETS
met +Allow over go-limiter or x/time/rate, 1 key, 1 goroutine +1.2 +at most 1.25
MISSED +Allow over go-limiter or x/time/rate, 100,000 keys, 1 goroutine +1.2 +at most 1
MISSED +checks over 2 ms, against the idle control's +8 +at most 7
Not measured: 11 of 14.\n$`)
	if !want.MatchString(out.String()) {
		t.Errorf("got\n%s\nwant\n%s", out.String(), want)
	}
}
