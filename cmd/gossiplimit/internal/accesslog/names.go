package accesslog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const jsonSuffix = " JSON"

var (
	errNotJSON    = errors.New("not one whole JSON object; JSON Lines has one object a line")
	errNoTime     = errors.New("no time; name its field with -time-field")
	errJSONClient = errors.New("no client address or token; name a field with -client-field or -token-field")
)

// server says how one server's named fields are meant. Any of its marks, which
// are names that others do not use, tells that it wrote a line.
type server struct {
	format    string
	marks     string
	unit      time.Duration // of a duration whose name does not tell
	stampsEnd bool          // unless the time's name says "start"
}

// servers has the surest first. The last stands for any other.
var servers = []server{
	{"Traefik" + jsonSuffix, "StartUTC StartLocal RequestPath ClientHost ClientAddr Duration", 0, true},
	{"Cloudflare" + jsonSuffix, "EdgeStartTimestamp EdgeEndTimestamp ClientRequestURI ClientRequestPath", 0, true},
	{cloudFront + jsonSuffix, "c-ip cs-uri-stem x-edge-location", time.Second, true},
	{"Caddy" + jsonSuffix, "request.uri request.remote_ip", time.Second, true},
	{"Envoy Gateway" + jsonSuffix, "x-envoy-origin-path", time.Millisecond, false},
	{"Envoy or Contour" + jsonSuffix, "start_time response_flags downstream_remote_address downstream_remote_address_without_port " +
		"downstream_local_address upstream_cluster upstream_service_time", time.Millisecond, false},
	{"nginx" + jsonSuffix, "msec time_iso8601 time_local request_time body_bytes_sent", time.Second, true},
	{"Envoy or Contour" + jsonSuffix, "authority :authority", time.Millisecond, false},
	{"JSON", "", 0, false},
}

// candidate says that a name can supply a field. The lowest rank wins.
type candidate struct {
	field field
	rank  int
}

// name is what a field's name means.
type name struct {
	candidates []candidate
	server     int           // the index of the server that it marks, or of the last
	unit       time.Duration // if the name tells, as duration_ms does
	saysStart  bool
	parent     bool // it holds other names
}

// names finds all of a line's named fields in one pass. It matches whole dotted
// paths, so "a.b" names both a nested key and a key with a dot in it.
type names struct {
	chosen  [fieldCount]string // by flag
	unit    time.Duration      // by flag
	known   map[string]*name
	present [fieldCount]bool // in any line so far

	// These are about the present line.
	server int
	found  [fieldCount]match
	rec    record
}

type match struct {
	name *name
	rank int
	text string
}

func newNames(opts Options) *names {
	n := &names{chosen: opts.chosen, unit: units[opts.durationUnit], known: map[string]*name{}}
	for f := range fieldCount {
		for rank, path := range opts.namesOf(f) {
			known := n.learn(path)
			known.candidates = append(known.candidates, candidate{f, rank})
		}
	}
	for i, s := range servers {
		for mark := range strings.FieldsSeq(s.marks) {
			n.learn(mark).server = i
		}
	}
	return n
}

func (n *names) learn(path string) *name {
	if dot := strings.LastIndexByte(path, '.'); dot >= 0 {
		n.learn(path[:dot]).parent = true
	}
	if n.known[path] == nil {
		n.known[path] = &name{
			server:    len(servers) - 1,
			unit:      unitOfName(path),
			saysStart: strings.Contains(strings.ToLower(path), "start"),
		}
	}
	return n.known[path]
}

// unitOfName returns zero for a name that does not tell its unit.
func unitOfName(path string) time.Duration {
	switch {
	case strings.HasSuffix(path, "request_time"): // nginx
		return time.Second
	case path == "Duration": // Traefik
		return time.Nanosecond
	case strings.HasSuffix(path, "Ms"): // Cloudflare
		return time.Millisecond
	}
	return units[path[strings.LastIndexAny(path, "_.")+1:]]
}

func (n *names) reset() { n.server, n.found = len(servers)-1, [fieldCount]match{} }

// offer takes the text that a line has under a name, which is nil if it means nothing.
func (n *names) offer(known *name, text string) {
	if known == nil {
		return
	}
	n.server = min(n.server, known.server)
	for _, c := range known.candidates {
		n.present[c.field] = true
		best := &n.found[c.field]
		if text != "" && text != "-" && (best.name == nil || c.rank < best.rank) {
			*best = match{known, c.rank, text}
		}
	}
}

func (n *names) readJSON(line string) (*record, error) {
	// Lines copied out of an array keep their commas.
	line = strings.TrimSuffix(line, ",")
	// gjson trusts its input, and json.Valid also bounds the nesting.
	if !json.Valid([]byte(line)) || line[0] != '{' {
		return nil, errNotJSON
	}
	n.reset()
	n.collect("", gjson.Parse(line))
	return n.record()
}

func (n *names) collect(prefix string, object gjson.Result) {
	object.ForEach(func(key, value gjson.Result) bool {
		switch known := n.known[prefix+key.Str]; {
		case known == nil:
		case !value.IsObject():
			n.offer(known, scalar(known, value))
		case known.parent:
			n.collect(prefix+key.Str+".", value)
		}
		return true
	})
}

// scalar returns a string or number as text. Caddy logs a header as an array of
// its lines, of which the first counts, unless they are one list of addresses.
func scalar(known *name, value gjson.Result) string {
	switch {
	case value.Type == gjson.Number:
		return value.Raw
	case !value.IsArray():
		return strings.TrimSpace(value.Str)
	case len(known.candidates) == 0 || known.candidates[0].field != fieldForwarded:
		first := value.Get("0")
		if first.IsArray() {
			return ""
		}
		return scalar(known, first)
	}
	var lines []string
	for _, line := range value.Array() {
		lines = append(lines, line.Str)
	}
	return strings.Join(lines, ",")
}

// record gathers what was offered since the last reset.
func (n *names) record() (*record, error) {
	s, r := &servers[n.server], &n.rec
	*r = record{format: s.format, named: true}
	for f := range n.found {
		r.text[f] = n.found[f].text
	}
	stamp := n.found[fieldTime]
	if stamp.name == nil && n.found[fieldEnd].name == nil {
		return nil, errNoTime
	}
	r.stampsEnd = s.stampsEnd && stamp.name != nil && !stamp.name.saysStart
	if date := n.found[fieldDate].text; date != "" && strings.IndexByte(stamp.text, ':') == len("15") {
		r.text[fieldTime] = date + "T" + strings.TrimSuffix(stamp.text, "Z") + "Z"
	}
	if took := n.found[fieldDuration]; took.name != nil {
		unit := cmp.Or(n.unit, took.name.unit, s.unit)
		r.addDuration(r.text[fieldDuration], cmp.Or(unit, time.Second))
		r.unitAssumed = r.timed && unit == 0 && !strings.HasSuffix(took.text, "s")
	}
	if s.format == cloudFront+jsonSuffix {
		// CloudFront escapes spaces, and the percent signs of a path that is escaped already.
		r.text[fieldForwarded] = strings.ReplaceAll(r.text[fieldForwarded], "%20", "")
		r.text[fieldPath] = strings.ReplaceAll(r.text[fieldPath], "%25", "%")
		r.text[fieldQuery] = strings.ReplaceAll(r.text[fieldQuery], "%25", "%")
	}
	return r, nil
}

// checkChosenFields catches a misspelt flag, which would otherwise change the
// result in silence.
func (n *names) checkChosenFields() error {
	for f, path := range n.chosen {
		if path != "" && !n.present[f] {
			return fmt.Errorf("-%s-field: no JSON line has a field %q; names are case-sensitive, with dots between nested keys", fields[f].name, path)
		}
	}
	return nil
}
