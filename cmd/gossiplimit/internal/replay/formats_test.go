package replay

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/accesslog"
)

const behindProxy = "clients: {trusted_proxies: [10.0.0.0/8]}\n"

// Each sample has three requests of 2.5 s, begun a second apart by one client.
func TestEachFormatGivesOneClientAndTwoRefusals(t *testing.T) {
	const folder = root + "/testdata/logs/formats/"
	samples, err := os.ReadDir(folder)
	if err != nil || len(samples) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	first := time.Date(2025, time.March, 1, 12, 0, 1, 0, time.UTC)
	for _, sample := range samples {
		t.Run(sample.Name(), func(t *testing.T) {
			rep := reportOf(t, behindProxy+oneLimit("by: ip, rate: 1/min, match: {method: POST, path: /login}"), read(t, folder+sample.Name()))
			if rep.Requests != 3 || rep.Skipped != 0 || rep.Clients != 1 || rep.Refused != 2 || rep.Busiest[0].Client != "203.0.113.9" || !rep.From.Equal(first) {
				t.Fatalf("got %+v", rep)
			}
			if sample.Name() == "combined.log" {
				return // it has no durations
			}
			if f := rep.Limits[0].Tiers[0].InFlight; f == nil || f.MeanSeconds != 2.5 || f.Peak != 3 {
				t.Errorf("in flight: got %+v", f)
			}
		})
	}
}

func TestTheReportSaysHowTheLogWasRead(t *testing.T) {
	log := `2025-03-01T12:00:01.5Z stdout F [2025-03-01T12:00:01.000Z] "GET /a HTTP/1.1" 200 - 0 10 2 1 "203.0.113.9" "curl" "id" "app.test" "192.0.2.1:80"`
	got := output(t, oneLimit("rate: 1/min"), log)
	for _, want := range []string{"\nFormat: Envoy,", "\nPrefixes removed: CRI\n", "\nFields not found: token, plan\n", "\n  203.0.113.9 "} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
	rep := reportOf(t, oneLimit("rate: 1/min"), log+"\n"+at(0, "192.0.2.1", "plan", "pro", "request_time", "0.1"))
	if !slices.Equal(rep.Formats, []accesslog.Format{{Name: "Envoy", Requests: 1}, {Name: "nginx JSON", Requests: 1, StampsEnd: true}}) || !slices.Equal(rep.Missing, []string{"token"}) {
		t.Errorf("got %+v", rep)
	}
}

func TestTrustedProxiesApplyAsTheyWouldLive(t *testing.T) {
	var log string
	for _, forwarded := range []string{"203.0.113.1", "203.0.113.2", "192.0.2.99, 203.0.113.2", "-"} {
		log += `10.0.0.1 - - [01/Mar/2025:12:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "curl" "` + forwarded + "\"\n"
	}
	for clients, want := range map[string]struct{ pattern, note string }{
		behindProxy: {"++-+", "no readable X-Forwarded-For for 1 request"},
		"":          {"+---", "forwarded address of 3 requests was ignored"},
	} {
		policy := clients + oneLimit("rate: 1/min")
		got, notes := pattern(decisionsOf(t, policy, log)), reportOf(t, policy, log).Notes
		if got != want.pattern || len(notes) != 1 || !strings.Contains(notes[0], want.note) {
			t.Errorf("%q: got %s and %q", clients, got, notes)
		}
	}
}

func TestRequestsThatBeginTogetherAreInFlightTogether(t *testing.T) {
	rng := rand.New(rand.NewPCG(14, 0))
	start := time.Date(2025, time.March, 1, 12, 0, 0, 0, time.UTC)
	for layout, format := range map[string]string{
		"02/Jan/2006:15:04:05 -0700":    `192.0.2.1 - - [%s] "GET / HTTP/1.1" 200 5 "-" "curl" %.3f`,
		"2006-01-02T15:04:05-07:00":     `{"time_iso8601":"%s","remote_addr":"192.0.2.1","uri":"/","request_time":%.3f}`,
		"2006-01-02T15:04:05.000Z07:00": `{"ts":"%s","request":{"remote_ip":"192.0.2.1","uri":"/"},"duration":%.3f}`,
	} {
		var log string
		for i := range 5 {
			// The ends lie so far apart that no two would overlap if they were starts.
			took := time.Duration(500<<(2*i)+rng.IntN(400)) * time.Millisecond
			log += fmt.Sprintf(format+"\n", start.Add(took).Format(layout), took.Seconds())
		}
		if got := reportOf(t, oneLimit("rate: 9/min"), log).PeakInFlight; got != 5 {
			t.Errorf("a peak of %d in\n%s", got, log)
		}
		if got := reportOf(t, oneLimit("rate: 9/min"), log, "-time-marks", "start").PeakInFlight; got != 1 {
			t.Errorf("with -time-marks start, a peak of %d in\n%s", got, log)
		}
	}
}

func TestTheReportGroupsAddressesAsTheLimiterDoes(t *testing.T) {
	var log string
	for i, client := range []string{"64:ff9b::203.0.113.1", "64:ff9b::203.0.113.2", "64:ff9b::203.0.113.3", "203.0.113.3", "2001:db8::1", "2001:db8::2"} {
		log += at(i, client)
	}
	var clients []string
	for _, d := range decisionsOf(t, oneLimit("rate: 1/min"), log) {
		clients = append(clients, fmt.Sprint(d.Client, " ", d.Allowed))
	}
	want := []string{"203.0.113.1 true", "203.0.113.2 true", "203.0.113.3 true", "203.0.113.3 false", "2001:db8::/64 true", "2001:db8::/64 false"}
	if rep := reportOf(t, oneLimit("rate: 1/min"), log); rep.Clients != 4 || !slices.Equal(clients, want) {
		t.Errorf("%d clients: %q", rep.Clients, clients)
	}
}
