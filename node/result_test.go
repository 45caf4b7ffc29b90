package node

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
)

func TestReusedResultDecidesAsAFreshOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const text = "limits: [{name: calls, rate: 4/hour}, {name: units, rate: 100/hour, cost: 30}, {name: slots, concurrency: 1}]"
		fresh, reusing := checkStart(t, text), checkStart(t, text)
		var res Result
		admitted := 0
		for i := range 12 {
			req := Request{Limits: []string{"slots", "units", "calls"}[i%3:], Key: "k"}
			want := fresh.check(req)
			if err := reusing.CheckInto(t.Context(), req, &res); err != nil {
				t.Fatal(err)
			}
			if res.Decision != want.Decision || !slices.Equal(res.Limits, want.Limits) {
				t.Fatalf("request %d: got %+v, want %+v", i, res.Limits, want.Limits)
			}
			if res.Allowed {
				admitted++
			}
			want.Finish(Cost{Limit: "units", Units: 5})
			res.Finish(Cost{Limit: "units", Units: 5})
		}
		if admitted != 4 {
			t.Errorf("%d admitted, want 4", admitted)
		}
	})
}

func TestFailedCheckEmptiesTheResult(t *testing.T) {
	n := checkStart(t, "limits: [{name: calls, rate: 4/hour}]")
	res := n.check(Request{Limits: []string{"calls"}, Key: "k"})
	res.Finish()
	err := n.CheckInto(t.Context(), Request{Limits: []string{"other"}, Key: "k"}, res)
	if !errors.Is(err, ErrUnknownLimit) || res.Allowed || len(res.Limits) != 0 {
		t.Errorf("got %v and %+v, want ErrUnknownLimit and no decision", err, res)
	}
}
