package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/wording"
)

// Rate is an amount per window. The zero Rate is unset, which differs both from
// PerMinute(0), which refuses everything, and from [Unlimited].
type Rate struct {
	amount int64
	window time.Duration
	kind   rateKind
}

type rateKind uint8

const (
	rateUnset rateKind = iota
	ratePlain
	rateMonthly
	rateUnlimited
)

// Per allows n units in each window.
func Per(n int64, window time.Duration) Rate { return Rate{n, window, ratePlain} }

// PerSecond allows n units a second.
func PerSecond(n int64) Rate { return Per(n, time.Second) }

// PerMinute allows n units a minute.
func PerMinute(n int64) Rate { return Per(n, time.Minute) }

// PerHour allows n units an hour.
func PerHour(n int64) Rate { return Per(n, time.Hour) }

// PerDay allows n units a day: a calendar day under a fixed window.
func PerDay(n int64) Rate { return Per(n, bucket.Day) }

// PerMonth allows n units a calendar month under a fixed window, and otherwise in 30 days.
func PerMonth(n int64) Rate { return Rate{n, bucket.Month, rateMonthly} }

// Unlimited allows everything.
func Unlimited() Rate { return Rate{kind: rateUnlimited} }

// Amount is how many units a window allows.
func (r Rate) Amount() int64 { return r.amount }

// Window is the length of the window, or 0 if r is unset or unlimited.
func (r Rate) Window() time.Duration { return r.window }

// IsZero reports whether r is unset.
func (r Rate) IsZero() bool { return r.kind == rateUnset }

// IsMonthly reports whether r is from [PerMonth].
func (r Rate) IsMonthly() bool { return r.kind == rateMonthly }

// IsUnlimited reports whether r allows everything.
func (r Rate) IsUnlimited() bool { return r.kind == rateUnlimited }

// String returns the form that [ParseRate] reads, or "" if r is unset.
func (r Rate) String() string {
	switch r.kind {
	case rateUnset:
		return ""
	case rateUnlimited:
		return unlimited
	case rateMonthly:
		return fmt.Sprintf("%d/month", r.amount)
	default:
		return fmt.Sprintf("%d/%s", r.amount, windowText(r.window))
	}
}

// MarshalText implements [encoding.TextMarshaler].
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Empty text is unset.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*r = Rate{}
		return nil
	}
	*r, err = ParseRate(string(text))
	return err
}

func windowText(w time.Duration) string {
	for _, u := range []struct {
		size      time.Duration
		one, many string
	}{{bucket.Day, "day", "d"}, {time.Hour, "hour", "h"}, {time.Minute, "min", "min"}, {time.Second, "s", "s"}, {time.Millisecond, "ms", "ms"}} {
		if w == u.size {
			return u.one
		}
		if w != 0 && w%u.size == 0 {
			return fmt.Sprintf("%d%s", int64(w/u.size), u.many)
		}
	}
	return w.String()
}

const (
	unlimited = "unlimited"
	rateForm  = "expected an amount and a window, such as 100/min, 17/30s or 1000/hour, or unlimited"
)

var (
	rateSyntax   = regexp.MustCompile(`(?i)^(.*?) ?(?:r|reqs?|requests?)? ?(?:/| per ) ?(.*)$`)
	windowSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?)? ?([A-Za-z]+)$`)
	// One separator could be a decimal comma, so commas and dots are not read as thousands.
	wholeSyntax     = regexp.MustCompile(`^\d+(?:_\d+)*$`)
	decimalSyntax   = regexp.MustCompile(`^(\d*)\.(\d{1,30})$`)
	thousandsSyntax = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
)

// ParseRate reads a rate such as 100/min, 17/30s, 100r/m, 10_000 per hour or unlimited.
// An amount with a fraction becomes a whole one in a longer window: 0.5/s is 1/2s.
func ParseRate(text string) (Rate, error) {
	r, err := parseRate(strings.Join(strings.Fields(text), " "))
	if err == nil {
		err = r.validate()
	}
	if err != nil {
		return Rate{}, fmt.Errorf("rate %s: %w; %s", wording.Quote(text), err, rateForm)
	}
	return r, nil
}

func parseRate(text string) (Rate, error) {
	if strings.EqualFold(text, unlimited) {
		return Unlimited(), nil
	}
	parts := rateSyntax.FindStringSubmatch(text)
	if parts == nil || parts[2] == "" {
		return Rate{}, errors.New("it has no window")
	}
	whole, fraction := parts[1], ""
	if decimal := decimalSyntax.FindStringSubmatch(whole); decimal != nil {
		if thousandsSyntax.MatchString(whole) {
			return Rate{}, errors.New("the dot may mark thousands or a fraction: write 1500 or 1.5")
		}
		whole, fraction = cmp.Or(decimal[1], "0"), strings.TrimRight(decimal[2], "0")
	}
	amount, err := parseWhole(whole)
	if err != nil {
		return Rate{}, fmt.Errorf("the amount %w", err)
	}
	switch strings.ToLower(parts[2]) {
	case "mo", "month", "1mo", "1month", "1 month":
		if fraction != "" {
			return Rate{}, errors.New("the amount for a month must be a whole number")
		}
		return PerMonth(amount), nil
	}
	window, err := parseSpan(parts[2])
	if err != nil || fraction == "" {
		return Per(amount, window), err
	}
	return fractionalRate(amount, fraction, window)
}

// maxStretch is how many times longer a window may grow to keep a fractional
// rate exact. A longer window admits more at once: 0.333/s must not be 333/1000s.
const maxStretch = 10

// fractionalRate returns a whole amount at the pace of whole.fraction a window.
func fractionalRate(whole int64, fraction string, window time.Duration) (Rate, error) {
	amount, _ := new(big.Rat).SetString(fmt.Sprintf("%d.%s", whole, fraction)) // both are digits
	count := amount.Num()
	if amount.Denom().Cmp(big.NewInt(maxStretch)) > 0 {
		count = new(big.Int).Add(big.NewInt(whole), big.NewInt(1))
	}
	stretch, _ := new(big.Rat).Quo(new(big.Rat).SetInt(count), amount).Float64()
	stretched := float64(window) * stretch
	if !count.IsInt64() || math.Abs(stretched) > 2*float64(bucket.MaxWindow) {
		return Rate{}, errors.New("no whole amount in at most 366 days comes to it")
	}
	return Per(count.Int64(), time.Duration(stretched).Round(bucket.MinWindow)), nil
}

func (r Rate) validate() error {
	if r.IsZero() || r.IsUnlimited() {
		return nil
	}
	return bucket.Rule{Amount: r.amount, Window: r.window}.Validate()
}

// parseWhole returns an error that reads on from the name of the value.
func parseWhole(text string) (int64, error) {
	if strings.HasPrefix(text, "-") {
		return 0, errors.New("cannot be negative")
	}
	if !wholeSyntax.MatchString(text) {
		return 0, errors.New("must be a whole number, such as 5 or 10_000")
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	if err != nil {
		return 0, errors.New("is above the largest, 9223372036854775807")
	}
	return n, nil
}

func parseSpan(text string) (time.Duration, error) {
	parts := windowSyntax.FindStringSubmatch(text)
	if parts == nil {
		d, err := time.ParseDuration(text)
		if err != nil {
			return 0, fmt.Errorf("%s is not a length of time", wording.Quote(text))
		}
		return d, nil
	}
	unit, err := parseUnit(parts[2])
	if err != nil || parts[1] == "" {
		return unit, err
	}
	// Counting in seconds keeps a decimal fraction exact.
	count, err := time.ParseDuration(parts[1] + "s")
	if err != nil || count.Seconds()*unit.Seconds() > 2*bucket.MaxWindow.Seconds() {
		return 0, fmt.Errorf("%s is longer than 366 days", wording.Quote(text))
	}
	if unit < time.Second {
		return count / (time.Second / unit), nil
	}
	return count * (unit / time.Second), nil
}

func parseUnit(name string) (time.Duration, error) {
	if name == "M" {
		return 0, errors.New(`"M" is ambiguous: write min or month`)
	}
	switch strings.ToLower(name) {
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return bucket.Day, nil
	case "w", "week", "weeks":
		return 7 * bucket.Day, nil
	case "mo", "month", "months", "y", "year", "years":
		return 0, errors.New("write a window longer than one month in days, such as 90d")
	}
	return 0, fmt.Errorf("unknown unit %s (the units are ms, s, min, hour, day, week and month)", wording.Quote(name))
}
