package accesslog

import (
	"errors"
	"flag"
	"net/http"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
)

const defaultMaxRequests = 20_000_000

// Options says how to read a log. Only Policy is required. The rest is set by flags, and
// is told by each line where it is zero.
type Options struct {
	// Policy says which proxies are trusted, and how a token is read.
	Policy *compiled.Policy

	format format
	// chosen has the name of each JSON field, with dots between nested keys.
	chosen [fieldCount]string
	// durationUnit is that of a JSON duration that is a bare number.
	durationUnit time.Duration
	timeMarks    moment
	maxRequests  uint
}

type format int

const (
	formatAuto format = iota
	formatCLF
	formatJSON
)

// moment is when in a request its line's time was taken.
type moment int

const (
	marksStart moment = iota + 1
	marksEnd
)

var units = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}

// RegisterFlags defines a flag for each option but Policy.
func (o *Options) RegisterFlags(fs *flag.FlagSet) {
	fs.Func("format", "log `format`: auto (any, told by each line; the default), clf (only common or combined) or json (only JSON Lines)",
		oneOf(&o.format, "auto, clf or json", map[string]format{"auto": formatAuto, "clf": formatCLF, "json": formatJSON}))
	fs.Func("duration-unit", "`unit` of a JSON duration: s, ms, us or ns (default: by the field's name and the server)",
		oneOf(&o.durationUnit, "s, ms, us or ns", units))
	fs.Func("time-marks", "the `moment` of a request that its time marks: start or end (default: by the format)",
		oneOf(&o.timeMarks, "start or end", map[string]moment{"start": marksStart, "end": marksEnd}))
	fs.UintVar(&o.maxRequests, "max-requests", defaultMaxRequests, "refuse a log with more requests than this, since all are held in memory")
	for f, spec := range fields {
		if spec.name != "" {
			fs.StringVar(&o.chosen[f], spec.name+"-field", "", "JSON `field` with "+spec.holds+"; a.b for a nested one (default: the usual names)")
		}
	}
}

// oneOf sets a flag that takes one of a few words.
func oneOf[T any](value *T, words string, meanings map[string]T) func(string) error {
	return func(word string) error {
		meaning, ok := meanings[word]
		if !ok && word != "" {
			return errors.New("use " + words)
		}
		*value = meaning
		return nil
	}
}

type field int

const (
	fieldTime field = iota
	fieldClient
	fieldForwarded
	fieldToken
	fieldMethod
	fieldHost
	fieldPath
	fieldPlan
	fieldDuration
	fieldStatus
	fieldQuery // where fieldPath lacks it
	fieldDate  // where fieldTime has only the time of day
	fieldEnd   // where fieldTime is the start
	fieldCount
)

// fields describes each field. One with no name has no flag.
var fields = [fieldCount]struct {
	name, holds string
	usual       []string // its names in JSON, best first
}{
	fieldTime: {"time", "the time", []string{
		"msec", "start_time", "StartUTC", "StartLocal", "EdgeStartTimestamp", "ts", "@timestamp", "timestamp(ms)", "timestamp",
		"time_iso8601", "time_local", "time",
	}},
	fieldClient: {"client", "the client's address", []string{
		"request.client_ip", "request.remote_ip", "request.remote_addr", "ClientHost", "ClientAddr", "client_ip", "remote_addr",
		"downstream_remote_address", "downstream_remote_address_without_port", "ClientIP", "c-ip", "remote_ip", "client", "ip",
	}},
	fieldForwarded: {"forwarded", "the policy's address_header", nil},
	fieldToken: {"token", "the token", []string{
		"http_authorization", "request.headers.Authorization", "request_Authorization", "authorization", "token", "api_key",
	}},
	fieldMethod: {"method", "the method", []string{
		"request_method", "request.method", "RequestMethod", "ClientRequestMethod", "cs-method", "method",
	}},
	fieldHost: {"host", "the host asked for", []string{
		"request.host", "RequestHost", "ClientRequestHost", "x-host-header", "cs(Host)", "authority", ":authority",
		"http_host", "host", "server_name",
	}},
	fieldPath: {"path", "the path, URL or request line", []string{
		"request_uri", "request.uri", "RequestPath", "ClientRequestURI", "ClientRequestPath", "cs-uri-stem", "x-envoy-origin-path",
		"request", "path", "uri", "url",
	}},
	fieldPlan: {"plan", "the client's plan", []string{"plan"}},
	fieldDuration: {"duration", "how long the request took", []string{
		"request_time", "duration_ms", "duration", "Duration", "time-taken",
	}},
	fieldStatus: {"status", "the response's status", []string{
		"status", "response_code", "DownstreamStatus", "EdgeResponseStatus", "sc-status", "status_code",
	}},
	fieldQuery: {usual: []string{"cs-uri-query", "args", "query_string", "query"}},
	fieldDate:  {usual: []string{"date"}},
	fieldEnd:   {usual: []string{"EdgeEndTimestamp"}},
}

// namesOf returns the JSON names that may supply a field, best first.
func (o *Options) namesOf(f field) []string {
	switch {
	case o.chosen[f] != "":
		return []string{o.chosen[f]}
	case f == fieldForwarded:
		return headerNames(o.Policy.Clients.AddressHeader)
	case f == fieldEnd && o.chosen[fieldDuration] != "":
		return nil // the end would give another duration
	}
	return fields[f].usual
}

// headerNames returns the names under which Caddy, Traefik, Cloudflare, nginx and
// Envoy log a request's header.
func headerNames(header string) []string {
	header = http.CanonicalHeaderKey(header)
	lower := strings.ToLower(header)
	snake := strings.ReplaceAll(lower, "-", "_")
	return []string{"request.headers." + header, "request_" + header, "RequestHeaders." + lower, "http_" + snake, snake, lower}
}
