package policy

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func date(month time.Month, day int) Anchor {
	return AnchorOn(time.Date(2027, month, day, 23, 0, 0, 0, time.FixedZone("", -5*3600)))
}

func TestParseAnchor(t *testing.T) {
	for _, text := range []string{"2027-01-09", "2027-1-9", "2027/01/09", "9 Jan 2027", "January 9, 2027"} {
		if got, err := ParseAnchor(text); got != date(1, 9) || err != nil {
			t.Errorf("%s gives %v, %v", text, got, err)
		}
	}
}

func TestTermsAsJSON(t *testing.T) {
	for text, want := range map[string]Terms{
		`{"rate":"500000/min"}`:        {Rate: PerMinute(500000)},
		`"0.5/s"`:                      {Rate: Per(1, 2*time.Second)},
		`8`:                            {Concurrency: 8},
		`{"concurrency": 0}`:           {Concurrency: NoSlots},
		`{"concurrency": "unlimited"}`: {Concurrency: UnlimitedSlots},
		`{"rate": null, "burst": 5, "anchor": "2027-01-09", "cost": 2, "priority": "low", "on_partition": "deny"}`: {
			Burst: 5, Anchor: date(1, 9), Cost: 2, Priority: PriorityLow, OnPartition: PartitionDeny,
		},
		`{"Rate":"5/s","Concurrency":0,"Burst":0,"Cost":0,"Priority":"","OnPartition":""}`: {Rate: PerSecond(5)},
		`null`: {},
	} {
		written, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{text, string(written)} {
			var got Terms
			if err := json.Unmarshal([]byte(text), &got); got != want || err != nil {
				t.Errorf("%s gives %+v, %v", text, got, err)
			}
		}
	}
	for text, cause := range map[string]string{
		`{"brust": 1}`: `did you mean "burst"`, `{"rate": 5}`: "no window", `{"burst": 1.5}`: `burst "1.5" must be a whole number`,
		`{"burst": [1]}`: "burst must be a single value", `{"anchor": "9 Jan"}`: "anchor", `[]`: "an object", `{"concurrency": -1}`: "negative",
	} {
		if err := json.Unmarshal([]byte(text), new(Terms)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", text, err, cause)
		}
	}
}
