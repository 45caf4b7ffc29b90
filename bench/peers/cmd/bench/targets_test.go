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
				{Name: timeName(1, 1), Value: noise * []float64{120, 300, 100, 200}[i]},
				{Name: timeName(100_000, 1), Value: noise * []float64{120, 300, 100, 200}[i]},
			})
		}
	}
	r.add("replay", local.Ours, []bench.Figure{{Name: "s", Value: 1}})
	r.fail("replay", local.Ours)

	var out strings.Builder
	printTargets(&out, targets(r, s), false)
	want := regexp.MustCompile(`^\nTARGETS
MISSED +Allow over the fastest peer, 100,000 keys, 1 goroutine +1.2 +at most 1
met +Allow over the fastest peer, 1 key, 1 goroutine +1.2 +at most 1.25
Not measured: 21 of 23.\n$`)
	if !want.MatchString(out.String()) {
		t.Errorf("got\n%s\nwant\n%s", out.String(), want)
	}
}
