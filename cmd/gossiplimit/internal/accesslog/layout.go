package accesslog

import (
	"strings"
	"time"
)

// layout is a text format whose columns have a fixed order.
type layout struct {
	name    string
	unit    time.Duration
	columns []column
	// escape stands before the hex digits of an escaped byte in the request line, if not \x.
	escape string
}

// A template has a word for each column, in the quotes or brackets that the
// column has. The columns after a ? may be absent, and more may follow the last.
//
//	_          is not read
//	time, end  when the request began, and when it ended
//	peer       an address and a port
//	took       a duration; several are added up
//	timers     durations with slashes between them, of which the last is the whole
var (
	classicELB = newLayout("AWS Classic ELB", time.Second, "", `time _ peer _ took took took status _ _ _ "request"`)
	layouts    = []*layout{
		classicELB,
		newLayout("AWS ALB", time.Second, "", `_ end _ peer _ took took took status _ _ _ "request" ? "_" _ _ _ "_" "_" "_" _ time`),
		newLayout("Envoy", time.Millisecond, "", `[time] "request" status _ _ _ took _ "forwarded" ? "_" "_" "host"`),
		newLayout("Istio", time.Millisecond, "", `[time] "request" status _ _ _ "_" _ _ took _ "forwarded" "_" "_" "host" "_" _ _ _ peer _`),
		newLayout("HAProxy", time.Millisecond, "#", `peer [time] _ _ timers status _ _ _ _ _ _ "request"`),
	}
)

type column struct {
	name     string
	opener   byte // a quote, a bracket, or a space for a bare word
	optional bool
}

func newLayout(name string, unit time.Duration, escape, template string) *layout {
	l := &layout{name: name, unit: unit, escape: escape}
	optional := false
	for word := range strings.FieldsSeq(template) {
		if word == "?" {
			optional = true
			continue
		}
		text, opener, _ := cutColumn(word)
		l.columns = append(l.columns, column{text, opener, optional})
	}
	return l
}

// read fills r from a line, and reports whether the line has the layout.
func (l *layout) read(r *record, line string) bool {
	*r = record{format: l.name}
	for _, c := range l.columns {
		text, opener, rest := cutColumn(line)
		if opener != c.opener || !l.take(r, c.name, text) {
			return c.optional
		}
		line = rest
	}
	return true
}

// take stores a column's text, and reports whether it has the column's shape.
func (l *layout) take(r *record, name string, text string) bool {
	switch name {
	case "time":
		if !hasClock(text) {
			return false
		}
		r.text[fieldTime] = text
	case "end":
		r.text[fieldEnd] = text
		return hasClock(text)
	case "peer":
		// The port is always there, and an IPv6 address may have no brackets.
		colon := strings.LastIndexByte(text, ':')
		r.text[fieldClient] = text[:max(colon, 0)]
		return colon > 0 && isDigits(text[colon+1:])
	case "timers":
		// With option logasap, HAProxy puts a plus before the time so far.
		r.addDuration(text[strings.LastIndexAny(text, "/+")+1:], l.unit)
		return strings.Count(text, "/") == 4
	case "took":
		r.addDuration(text, l.unit)
	case "request":
		if l.escape != "" {
			text = strings.ReplaceAll(text, l.escape, "%")
		}
		r.text[fieldPath] = percentEscapes(text)
	case "forwarded":
		r.text[fieldForwarded] = unlessDash(text)
	case "status":
		r.text[fieldStatus] = text
	case "host":
		r.text[fieldHost] = text
	}
	return true
}

func hasClock(text string) bool {
	return len(text) >= len(time.DateTime) && (text[4] == '-' || text[2] == '/') && strings.IndexByte(text, ':') > 0
}

func unlessDash(text string) string {
	if text == "-" {
		return ""
	}
	return text
}

// cutColumn cuts a word, or what stands in quotes or brackets, from a line. The
// opener is 0 if there is none. Headers that HAProxy captured, in braces, are passed over.
func cutColumn(line string) (text string, opener byte, rest string) {
	line = skipBlanks(line)
	for strings.HasPrefix(line, "{") {
		_, line, _ = strings.Cut(line, "} ")
	}
	if quoted, ok := strings.CutPrefix(line, `"`); ok {
		text, rest, closed := cutQuoted(quoted)
		switch {
		case closed:
			return text, '"', rest
		case strings.Contains(quoted, "?"):
			// A syslog line has a longest length, and this one kept its whole path.
			return quoted, '"', ""
		}
		return "", 0, ""
	}
	switch text, rest = cutWord(line); {
	case text == "":
		return "", 0, ""
	case strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]"):
		return text[1 : len(text)-1], '[', rest
	}
	return text, ' ', rest
}
