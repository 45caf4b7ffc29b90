package bucket

import (
	"testing"
	"time"
)

func noon(t *testing.T, date string, zone *time.Location) int64 {
	t.Helper()
	at, err := time.ParseInLocation(time.DateOnly, date, zone)
	if err != nil {
		t.Fatal(err)
	}
	return at.Add(12 * time.Hour).UnixNano()
}

func TestAnchoredWindowsBeginOnTheirDay(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	monthly := func(anchor int) Rule { return Rule{Window: Month, CalendarMonth: true, Anchor: anchor} }
	onDay := func(day int) func(time.Time) bool {
		return func(at time.Time) bool { return at.Day() == day || at.Day() < day && at.AddDate(0, 0, 1).Day() == 1 }
	}
	on := func(day time.Weekday) func(time.Time) bool {
		return func(at time.Time) bool { return at.Weekday() == day }
	}
	for _, tc := range []struct {
		rule   Rule
		begins func(time.Time) bool
	}{
		{monthly(0), onDay(1)}, {monthly(1), onDay(1)}, {monthly(9), onDay(9)}, {monthly(29), onDay(29)}, {monthly(31), onDay(31)},
		{Rule{Window: 7 * Day, Anchor: 4}, on(time.Monday)}, {Rule{Window: 7 * Day, Anchor: 7}, on(time.Thursday)},
	} {
		for _, zone := range []*time.Location{time.UTC, berlin} {
			tc.rule.Algorithm, tc.rule.Amount, tc.rule.Location = FixedWindow, 1, zone
			at := time.Date(2027, 1, 2, 0, 0, 0, 0, zone)
			k := newKey(t, tc.rule)
			k.take(at.UnixNano()-1, 1)
			for ; at.Year() < 2029; at = at.AddDate(0, 0, 1) {
				before := k.take(at.UnixNano()-1, 1)
				after := k.take(at.UnixNano(), 1)
				if before.Allowed || after.Allowed != tc.begins(at) || after.Allowed != (before.RetryAfter == 1) {
					t.Fatalf("%+v at %v: %+v, then %+v", tc.rule, at, before, after)
				}
			}
		}
	}
}

func TestUsageSurvivesANewAnchor(t *testing.T) {
	meter := func(r Rule, anchor int) *Meter {
		r.Algorithm, r.Amount, r.Anchor = FixedWindow, 100, anchor
		m, err := NewMeter(r)
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	for _, tc := range []struct {
		rule     Rule
		anchor   int
		lastDay  string
		firstDay string
	}{
		{Rule{Window: Month, CalendarMonth: true}, 9, "2027-04-08", "2027-04-09"},
		{Rule{Window: 7 * Day}, 4, "2027-03-21", "2027-03-22"},
	} {
		var s State
		before, after, now := meter(tc.rule, 0), meter(tc.rule, tc.anchor), noon(t, "2027-03-16", time.UTC)
		before.Add(&s, now, before.Slice(now), peer, 60)
		equal(t, "same slices", before.SameSlices(after), true)
		equal(t, "used on the last day", after.Read(&s, noon(t, tc.lastDay, time.UTC)).Used, 60)
		equal(t, "used on the first day", after.Read(&s, noon(t, tc.firstDay, time.UTC)).Used, 0)
	}
}

func TestBadAnchors(t *testing.T) {
	for _, r := range []Rule{
		{Window: 7 * Day, Anchor: 1},
		{Algorithm: FixedWindow, Window: time.Hour, Anchor: 1},
		{Algorithm: FixedWindow, Window: 7 * Day, Anchor: 8},
		{Algorithm: FixedWindow, Window: 7 * Day, Anchor: -1},
		{Algorithm: FixedWindow, Window: Month, CalendarMonth: true, Anchor: 32},
	} {
		if r.Validate() == nil {
			t.Errorf("%+v is accepted", r)
		}
	}
}
