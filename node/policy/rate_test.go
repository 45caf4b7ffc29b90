package policy

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestParseRate(t *testing.T) {
	for want, texts := range map[Rate][]string{
		PerMinute(100):                {"100/min", "100 / minute", "100/m", "100r/m", "100 per minute", " 100 Requests Per Minute ", "100/60s", "100/MIN", "100\u00a0/\u00a0min"},
		PerHour(10000):                {"10_000/h", "10000/1 hour"},
		Per(17, 30*time.Second):       {"17/30s", "17 per 30 seconds", "17/0.5min"},
		Per(5, 90*time.Minute):        {"5/1h30m", "5/1.5h"},
		Per(1, 250*time.Millisecond):  {"1/250ms"},
		PerDay(math.MaxInt64):         {"9223372036854775807/day"},
		PerMonth(3):                   {"3/month", "3/mo"},
		Per(3, 30*24*time.Hour):       {"3/30d"},
		Per(1, 2*time.Second):         {"0.5/s", ".5/s", "0.500 per second"},
		Per(5, 2*time.Minute):         {"2.5/min"},
		Per(1, 6*time.Second):         {"0.16666666666666666/s"},
		Per(1, 3003*time.Millisecond): {"0.333/s"},
		Per(1, 1000*time.Second):      {"0.001/s"},
		PerSecond(2):                  {"2.0/s"},
		PerMinute(0):                  {"0/min"},
		Unlimited():                   {"unlimited", "Unlimited"},
	} {
		for _, text := range append(texts, want.String()) {
			if got, err := ParseRate(text); got != want || err != nil || got.IsZero() {
				t.Errorf("ParseRate(%q) = %v, %v; want %v", text, got, err, want)
			}
		}
	}
}

func TestParseRateRefuses(t *testing.T) {
	for text, cause := range map[string]string{
		"1/M": "ambiguous", "1/5M": "ambiguous", "10/0s": "from 1ms", "-1/min": "negative", "10": "no window", "": "no window",
		"10/": "no window", "1,000/min": "whole number", "0,5/s": "whole number", "1.500/min": "thousands", "1.5/month": "whole number", "0.001/day": "366 days", "-0.5/s": "negative", "10/60": "not a length", "1/367d": "366 days",
		"1/99999999999999w": "366 days", "1/0.5ms": "milliseconds", "9223372036854775808/s": "largest", "1/fortnight": "unknown unit",
		"1/-1s": "from 1ms", "1/3months": "in days",
	} {
		if _, err := ParseRate(text); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "100/min") {
			t.Errorf("ParseRate(%q) = %v; want %q and the form", text, err, cause)
		}
	}
}

func TestOnPartitionAsText(t *testing.T) {
	for _, want := range []OnPartition{0, PartitionLocal, PartitionShare, PartitionDeny} {
		got := OnPartition(9)
		text, _ := want.MarshalText()
		if err := got.UnmarshalText(text); err != nil || got != want {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}
