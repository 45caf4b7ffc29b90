package bucket

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// replayTrace returns the verdict on each request of a log, in time order.
func replayTrace(t *testing.T, file string, rule Rule) (allowed []bool, refused int) {
	t.Helper()
	data, err := os.ReadFile("../../shared/traces/" + file)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("the trace %s is not on this machine", file)
	}
	must(t, err)
	type request struct {
		client string
		at     time.Time
	}
	var requests []request
	for line := range strings.Lines(string(data)) {
		f := strings.Fields(line)
		at, err := time.Parse("[02/Jan/2006:15:04:05-0700]", f[3]+f[4])
		must(t, err)
		requests = append(requests, request{f[0], at})
	}
	slices.SortStableFunc(requests, func(a, b request) int { return a.at.Compare(b.at) })
	keys := map[string]*key{}
	for _, r := range requests {
		if keys[r.client] == nil {
			keys[r.client] = newKey(t, rule)
		}
		ok := keys[r.client].take(r.at.UnixNano(), 1).Allowed
		if allowed = append(allowed, ok); !ok {
			refused++
		}
	}
	return allowed, refused
}

func TestSlidingWindowTracksTheExactLog(t *testing.T) {
	const twoWindowCounter = 474
	exact, _ := replayTrace(t, "nasa-1995.log", perMinute(SlidingLog, 5))
	sliced, _ := replayTrace(t, "nasa-1995.log", perMinute(SlidingWindow, 5))
	differ := 0
	for i := range exact {
		if exact[i] != sliced[i] {
			differ++
		}
	}
	if t.Logf("%d verdicts differ", differ); differ > twoWindowCounter/3 {
		t.Errorf("want at most %d", twoWindowCounter/3)
	}
}

func TestTracesMatchAnIndependentCount(t *testing.T) {
	for _, c := range []struct {
		file    string
		rule    Rule
		refused int
	}{
		{"apache-2015.log", perMinute(FixedWindow, 10), 1729},
		{"apache-2015.log", perMinute(FixedWindow, 30), 456},
		{"nasa-1995.log", perMinute(FixedWindow, 5), 750},
		{"nasa-1995.log", perMinute(SlidingLog, 5), 1307},
		{"nasa-1995.log", perMinute(SlidingLog, 10), 70},
	} {
		if _, got := replayTrace(t, c.file, c.rule); got != c.refused {
			t.Errorf("%s under %+v: refused %d, want %d", c.file, c.rule, got, c.refused)
		}
	}
}
