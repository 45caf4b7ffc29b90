package replay

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestDimensions(t *testing.T) {
	log := at(0, "192.0.2.1", "host", "a.example", "path", "/users/s3cret?user=s3cret&x=1") +
		at(1, "192.0.2.2", "host", "A.example:443", "path", "/users/8?x=2&user=s3%63ret#1") +
		at(2, "192.0.2.2", "host", "b.example", "path", "/users/s3cret?user=bob") +
		at(3, "192.0.2.1", "host", "b.example", "path", "/users/9")
	for by, want := range map[string]struct{ pattern, peakClient, note string }{
		"host":                 {"+-+-", "a.example", ""},
		`"query:user"`:         {"+-++", "query:user of 192.0.2.1", "lacks for 1 request, counted by address"},
		`"param:id"`:           {"++-+", "param:id of 192.0.2.1", ""},
		`"cookie:id"`:          {"++--", "192.0.2.1", "cookie:id, which the log lacks for 4 requests"},
		`[host, "attr:model"]`: {"+-+-", "host,attr:model of 192.0.2.1", "attr:model, which the log lacks for 4 requests, counted as having one"},
	} {
		policy := oneLimit(`rate: 1/min, match: {path: "/users/{id}"}, by: ` + by)
		rep := reportOf(t, policy, log)
		tier, notes := rep.Limits[0].Tiers[0], strings.Join(rep.Notes, "\n")
		got := pattern(decisionsOf(t, policy, log))
		if got != want.pattern || *tier.Peak != 2 || tier.PeakClient != want.peakClient || !strings.Contains(notes, want.note) || want.note == "" && notes != "" {
			t.Errorf("by %s: got %s, a peak of %d by %s, and %q", by, got, *tier.Peak, tier.PeakClient, notes)
		}
		if strings.Contains(output(t, policy, log), "s3cret") {
			t.Errorf("by %s: the report shows a value", by)
		}
	}
}

func TestStatusesAndBans(t *testing.T) {
	var log string
	for i, status := range []string{"401", "200", "401", "200", "401", "401", "401"} {
		log += at(1000*i, "192.0.2.1", "status", status)
	}
	log += at(600_000, "192.0.2.1", "status", "200")
	for keys, want := range map[string]struct {
		pattern string
		peak    int64
	}{
		"count_status: 401":          {"+++----+", 5},
		"reset_status: 200":          {"++++++-+", 3},
		"reset_status: 200, ban: 1h": {"++++++--", 3},
	} {
		policy := oneLimit("rate: 2/min, by: ip, " + keys)
		rep := reportOf(t, policy, log)
		if got := pattern(decisionsOf(t, policy, log)); got != want.pattern || *rep.Limits[0].Tiers[0].Peak != want.peak || len(rep.Notes) > 0 {
			t.Errorf("%s: got %s, a peak of %d and %q", keys, got, *rep.Limits[0].Tiers[0].Peak, rep.Notes)
		}
	}
}

func TestEachFormatGivesItsStatusAndQuery(t *testing.T) {
	const folder = root + "/testdata/logs/formats/"
	samples, err := os.ReadDir(folder)
	if err != nil {
		t.Fatal(err)
	}
	for _, sample := range samples {
		log := read(t, folder+sample.Name())
		rep := reportOf(t, oneLimit(`rate: 9/min, by: "query:n", count_status: 401`), log)
		lacksQuery := strings.Contains(strings.Join(rep.Notes, ""), "query:n")
		if lacksQuery == strings.Contains(log, "n=1") || slices.Contains(rep.Missing, "status") {
			t.Errorf("%s: %q are missing, and the notes are %q", sample.Name(), rep.Missing, rep.Notes)
		}
	}
}

func TestNotesSayWhatALogCannotTell(t *testing.T) {
	for policy, want := range map[string]string{
		oneLimit("rate: 1/min, explicit: true"):    "is explicit",
		oneLimit("rate: 1/min, count_status: 401"): "-status-field",
		"call_site_limits: true":                   "call site",
	} {
		if notes := reportOf(t, policy, at(0, "192.0.2.1")).Notes; len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("%s: got %q", policy, notes)
		}
	}
}
