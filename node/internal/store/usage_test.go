package store

import (
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

func TestEntriesThatAreApartDoNotFollowEachOther(t *testing.T) {
	for apart, want := range map[bool][2]int64{true: {307, 7}, false: {314, 314}} {
		s := newStore(10)
		month := mustLimit(t, s, 1000, bucket.Month)
		other, err := s.Limit(LimitSpec{Name: "api", Rule: bucket.Rule{Amount: 500, Window: 20 * bucket.Day}, Apart: apart})
		if err != nil {
			t.Fatal(err)
		}
		check(s, 1, Charge{Limit: month, Cost: 300})
		now := int64(time.Minute)
		check(s, now, Charge{Limit: other, Cost: 7}, Charge{Limit: month, Cost: 7, Mode: Tally})
		monthly, _ := s.Usage(now, month, Key{})
		beside, _ := s.Usage(now, other, Key{})
		if got := [2]int64{monthly, beside}; got != want {
			t.Errorf("apart %v: usage is %v, want %v", apart, got, want)
		}
	}
}
