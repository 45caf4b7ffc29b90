package accesslog

import (
	"errors"
	"strings"
	"time"
)

// year2100 is in seconds since 1970. A limiter's clock ends soon after.
const year2100 = 4102444800

var (
	errTime   = errors.New("the time is not RFC 3339, 17/May/2015:10:05:03 +0000 or an epoch number")
	errEra    = errors.New("dated before 1970 or after 2099")
	errClient = errors.New("the client is not an address or a host name")
	errNoPeer = errors.New("no client address, and no forwarded one")
)

// record is one line, cut into fields by its format.
type record struct {
	text     [fieldCount]string
	format   string
	duration time.Duration
	timed    bool // the line has a duration, which may be zero
	// stampsEnd says that fieldTime is when the request ended.
	stampsEnd bool
	// named says that the fields were found by name. fieldForwarded is then the
	// policy's address header, and otherwise it is X-Forwarded-For.
	named bool
	// unitAssumed says that nothing told the unit of the duration.
	unitAssumed bool
}

// addDuration passes over text that is no duration, such as the -1 of a step that was not reached.
func (r *record) addDuration(text string, unit time.Duration) {
	d, ok := parseDuration(text, unit)
	if ok && r.duration+d >= 0 {
		r.duration += d
		r.timed = true
	}
}

// entry gives a record's fields their meaning, which is the same in every format.
func (p *parser) entry(r *record) (e Entry, err error) {
	v := &p.values
	if e.Time, err = p.start(r); err != nil {
		return e, err
	}
	e.Duration = r.duration
	e.TokenDigest = v.token(r.text[fieldToken])
	e.Client, err = p.clients.find(r)
	if errors.Is(err, errNoPeer) && e.TokenDigest != nil {
		err = nil
	}
	if err != nil {
		return e, err
	}
	e.Method = v.name(r.text[fieldMethod])
	e.Host = v.address(r.text[fieldHost])
	e.Plan = v.name(r.text[fieldPlan])
	if target := r.text[fieldPath]; !r.named || !v.target(&e, target) {
		v.request(&e, target)
	}
	if e.Query == "" {
		e.Query = v.query(r.text[fieldQuery])
	}
	e.Status = v.status(r.text[fieldStatus])
	return e, nil
}

// start returns when the request began. A line that has both its start and its
// end gets its duration from them.
func (p *parser) start(r *record) (time.Time, error) {
	stamp, endStamp := r.text[fieldTime], r.text[fieldEnd]
	if stamp == "" {
		stamp, endStamp = endStamp, ""
		r.stampsEnd = true
	}
	at, ok := parseTime(stamp)
	if !ok {
		return at, errTime
	}
	switch {
	case endStamp != "":
		r.stampsEnd = false
		if end, ok := parseTime(endStamp); ok && !end.Before(at) {
			r.duration = end.Sub(at)
			r.timed = true
		}
	case p.opts.timeMarks != "":
		r.stampsEnd = p.opts.timeMarks == marksEnd
	}
	switch {
	case !r.stampsEnd:
	case inWholeSeconds(stamp):
		// The stamp has lost its fraction. Taking off the duration's as well would
		// move every short request into the second before it was made.
		at = at.Add(-r.duration.Truncate(time.Second))
	default:
		at = at.Add(-r.duration)
	}
	if at.Unix() < 0 || at.Unix() >= year2100 {
		return at, errEra
	}
	return at, nil
}

func inWholeSeconds(stamp string) bool {
	if strings.ContainsAny(stamp, ".,") {
		return false
	}
	return strings.Contains(stamp, ":") || len(stamp) <= epochSecondsDigits
}
