package accesslog

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// epochSecondsDigits is the most digits that a time in seconds since 1970 has.
const epochSecondsDigits = 11

// The layouts of a time. One without a zone is UTC.
var (
	clfLayouts = []string{"2/Jan/2006:15:04:05 -0700", "2/Jan/2006:15:04:05"}
	isoLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05 Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05"}
)

// parseTime reads a CLF, RFC 3339 or epoch time, within the range of UnixNano.
func parseTime(s string) (time.Time, bool) {
	if !strings.Contains(s, ":") {
		return parseEpoch(s)
	}
	layouts := clfLayouts
	if date := len(time.DateOnly); len(s) > date && s[4] == '-' {
		layouts = isoLayouts
		s = s[:date] + "T" + strings.ToUpper(s[date+1:]) // some write a space for the T
	}
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, s, time.UTC); err == nil {
			return t.UTC(), t.Unix() >= 0 && t.Unix() < math.MaxInt64/int64(time.Second)
		}
	}
	return time.Time{}, false
}

// parseEpoch tells the unit by size, which is unambiguous from 1974 on. It
// counts in integers, since a float64 cannot hold nanoseconds since 1970.
func parseEpoch(s string) (time.Time, bool) {
	if strings.ContainsAny(s, "eE") {
		f, err := strconv.ParseFloat(s, 64)
		if err != nil {
			return time.Time{}, false
		}
		s = strconv.FormatFloat(f, 'f', -1, 64)
	}
	whole, fraction, _ := strings.Cut(s, ".")
	if whole == "" || !isDigits(whole) || !isDigits(fraction) {
		return time.Time{}, false
	}
	places := 0
	switch digits := len(whole); {
	case digits <= epochSecondsDigits:
		places = 9
	case digits <= 14:
		places = 6
	case digits <= 17:
		places = 3
	}
	nanos, err := strconv.ParseInt(whole+(fraction + "000000000")[:places], 10, 64)
	return time.Unix(0, nanos).UTC(), err == nil
}

// parseDuration reads a number of units, or a duration such as 12ms.
func parseDuration(text string, unit time.Duration) (time.Duration, bool) {
	if text == "" || text[0] < '0' || text[0] > '9' {
		return 0, false
	}
	if text[len(text)-1] == 's' {
		d, err := time.ParseDuration(text)
		return d, err == nil
	}
	n, err := strconv.ParseFloat(text, 64)
	if n *= float64(unit); err != nil || n >= math.MaxInt64 {
		return 0, false
	}
	return time.Duration(math.Round(n)), true
}

func isDigits(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}
