package accesslog

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// envoyTime marks a line as Envoy's, whose "duration" is in milliseconds where
// Caddy's is in seconds.
const envoyTime = "start_time"

var (
	errNotJSON    = errors.New("not one whole JSON object; JSON Lines has one object a line")
	errNoTime     = errors.New("no time; name its field with -time-field")
	errJSONTime   = errors.New("the time is not RFC 3339, 17/May/2015:10:05:03 +0000 or an epoch number; check -time-field")
	errJSONClient = errors.New("no client address or token; name a field with -client-field or -token-field")
)

// candidate says that a JSON path can supply a field. The lowest rank wins.
type candidate struct {
	field field
	rank  int
	path  string
}

type match struct {
	candidate
	text string
}

// jsonFields finds all of a line's fields in one pass. It matches whole dotted
// paths, so "a.b" names both a nested key and a key with a dot in it.
type jsonFields struct {
	specs      [fieldCount]fieldSpec
	unit       time.Duration
	candidates map[string][]candidate
	parents    map[string]bool
	present    [fieldCount]bool // in any line so far

	found [fieldCount]match
	envoy bool
}

func newJSONFields(opts Options) *jsonFields {
	j := &jsonFields{
		specs:      opts.fields(),
		unit:       unitNamed(opts.DurationUnit),
		candidates: map[string][]candidate{},
		parents:    map[string]bool{},
	}
	for f := range fieldCount {
		paths := j.specs[f].usual
		if chosen := *j.specs[f].chosen; chosen != "" {
			paths = []string{chosen}
		}
		for rank, path := range paths {
			j.candidates[path] = append(j.candidates[path], candidate{f, rank, path})
			for i, c := range path {
				if c == '.' {
					j.parents[path[:i]] = true
				}
			}
		}
	}
	return j
}

func (j *jsonFields) collect(prefix string, object gjson.Result) {
	object.ForEach(func(key, value gjson.Result) bool {
		path := prefix + key.Str
		j.envoy = j.envoy || path == envoyTime
		if value.IsObject() {
			if j.parents[path] {
				j.collect(path+".", value)
			}
			return true
		}
		for _, c := range j.candidates[path] {
			j.present[c.field] = true
			if best := &j.found[c.field]; best.text == "" || c.rank < best.rank {
				if text := scalar(value); text != "" && text != "-" {
					*best = match{c, text}
				}
			}
		}
		return true
	})
}

// scalar returns a string or number as text. Caddy logs a header as an array.
func scalar(value gjson.Result) string {
	if value.IsArray() {
		value = value.Get("0")
	}
	if value.Type == gjson.Number {
		return value.Raw
	}
	return strings.TrimSpace(value.Str)
}

func (j *jsonFields) text(f field) []byte { return []byte(j.found[f].text) }

func (j *jsonFields) durationUnit() time.Duration {
	path := j.found[fieldDuration].path
	switch suffix := unitNamed(path[strings.LastIndexAny(path, "_.")+1:]); {
	case j.unit != 0:
		return j.unit
	case suffix != 0:
		return suffix
	case path == "Duration": // Traefik
		return time.Nanosecond
	case path == "duration" && j.envoy:
		return time.Millisecond
	}
	return time.Second
}

// checkChosenFields catches a misspelt flag, which would otherwise change the
// result in silence.
func (j *jsonFields) checkChosenFields() error {
	for f, spec := range j.specs {
		if *spec.chosen != "" && !j.present[f] {
			return fmt.Errorf("-%s-field: no JSON line has a field %q; names are case-sensitive, with dots between nested keys", spec.name, *spec.chosen)
		}
	}
	return nil
}

func (p *parser) parseJSON(line []byte) (Entry, error) {
	var e Entry
	// gjson trusts its input, and json.Valid also bounds the nesting.
	if !json.Valid(line) || line[0] != '{' {
		return e, errNotJSON
	}
	j, v := p.json, &p.values
	j.found, j.envoy = [fieldCount]match{}, false
	j.collect("", gjson.ParseBytes(line))

	if j.found[fieldTime].text == "" {
		return e, errNoTime
	}
	var ok bool
	if e.Time, ok = v.time(j.text(fieldTime)); !ok {
		return e, errJSONTime
	}
	e.Client = v.address(j.text(fieldClient))
	e.TokenDigest = v.token(j.found[fieldToken].text)
	if e.Client == "" && e.TokenDigest == nil {
		return e, errJSONClient
	}
	e.Method = v.name(j.text(fieldMethod))
	e.Host = v.address(j.text(fieldHost))
	if target := j.text(fieldPath); !v.target(&e, target) {
		v.request(&e, target)
	}
	e.Plan = v.name(j.text(fieldPlan))
	e.Duration, _ = parseDuration(j.text(fieldDuration), j.durationUnit())
	return e, nil
}
