package accesslog

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
)

const (
	formatAuto = "auto"
	formatCLF  = "clf"
	formatJSON = "json"

	marksStart = "start"
	marksEnd   = "end"

	defaultMaxRequests = 20_000_000
)

// Options says how to read a log. Only Policy is required.
type Options struct {
	// Policy says which proxies are trusted, and how a token is read.
	Policy *compiled.Policy

	// Format is "clf", "json", or "auto" or empty to tell by each line.
	Format string

	// Each names a JSON field, with dots between nested keys. An empty one
	// tries the usual names.
	TimeField, ClientField, TokenField, MethodField string
	HostField, PathField, PlanField, DurationField  string
	ForwardedField, StatusField                     string

	// TimeMarks says whether a line's time is its request's "start" or "end".
	// If it is empty, the format tells.
	TimeMarks string

	// DurationUnit is the unit of a JSON duration that is a bare number: "s",
	// "ms", "us", "ns", or empty to tell by the field's name.
	DurationUnit string

	// MaxRequests caps the entries held in memory. Zero means 20 million.
	MaxRequests int

	// Progress, if set, is called every few thousand lines and at the end.
	Progress func(Progress)
}

// Progress is how far reading has come.
type Progress struct {
	Bytes int64 // taken from the reader, before decompression
	Lines int
}

// RegisterFlags defines a flag for each option but Policy and Progress.
func (o *Options) RegisterFlags(fs *flag.FlagSet) {
	fs.StringVar(&o.Format, "format", formatAuto, "log `format`: auto (any, told by each line), clf (only common or combined) or json (only JSON Lines)")
	for _, spec := range o.fields() {
		if spec.chosen == nil {
			continue
		}
		fs.StringVar(spec.chosen, spec.name+"-field", "", "JSON `field` with "+spec.holds+"; a.b for a nested one (default: the usual names)")
	}
	fs.StringVar(&o.DurationUnit, "duration-unit", "", "`unit` of a JSON duration: s, ms, us or ns (default: by the field's name and the server)")
	fs.StringVar(&o.TimeMarks, "time-marks", "", "the `moment` of a request that its time marks: start or end (default: by the format)")
	fs.IntVar(&o.MaxRequests, "max-requests", defaultMaxRequests, "refuse a log with more requests than this, since all are held in memory")
}

// Validate names the flag whose value is wrong. Read calls it too.
func (o *Options) Validate() error {
	switch o.Format {
	case "", formatAuto, formatCLF, formatJSON:
	default:
		return fmt.Errorf("-format %q is unknown; use auto, clf or json", o.Format)
	}
	if o.DurationUnit != "" && unitNamed(o.DurationUnit) == 0 {
		return fmt.Errorf("-duration-unit %q is unknown; use s, ms, us or ns", o.DurationUnit)
	}
	if o.TimeMarks != "" && o.TimeMarks != marksStart && o.TimeMarks != marksEnd {
		return fmt.Errorf("-time-marks %q is unknown; use start or end", o.TimeMarks)
	}
	if o.MaxRequests < 0 {
		return errors.New("-max-requests must be positive")
	}
	return nil
}

func unitNamed(name string) time.Duration {
	switch name {
	case "s":
		return time.Second
	case "ms":
		return time.Millisecond
	case "us":
		return time.Microsecond
	case "ns":
		return time.Nanosecond
	}
	return 0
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

type fieldSpec struct {
	name, holds string
	chosen      *string  // nil for a field with no flag
	usual       []string // best first
}

func (o *Options) fields() [fieldCount]fieldSpec {
	addressHeader := forwardedFor
	if o.Policy != nil {
		addressHeader = o.Policy.AddressHeader()
	}
	var end []string
	if o.DurationField == "" {
		end = []string{"EdgeEndTimestamp"}
	}
	return [fieldCount]fieldSpec{
		fieldTime: {"time", "the time", &o.TimeField, []string{
			"msec", "start_time", "StartUTC", "StartLocal", "EdgeStartTimestamp", "ts", "@timestamp", "timestamp(ms)", "timestamp",
			"time_iso8601", "time_local", "time",
		}},
		fieldClient: {"client", "the client's address", &o.ClientField, []string{
			"request.client_ip", "request.remote_ip", "request.remote_addr", "ClientHost", "ClientAddr", "client_ip", "remote_addr",
			"downstream_remote_address", "downstream_remote_address_without_port", "ClientIP", "c-ip", "remote_ip", "client", "ip",
		}},
		fieldForwarded: {"forwarded", "the policy's address_header", &o.ForwardedField, headerNames(addressHeader)},
		fieldToken: {"token", "the token", &o.TokenField, []string{
			"http_authorization", "request.headers.Authorization", "request_Authorization", "authorization", "token", "api_key",
		}},
		fieldMethod: {"method", "the method", &o.MethodField, []string{
			"request_method", "request.method", "RequestMethod", "ClientRequestMethod", "cs-method", "method",
		}},
		fieldHost: {"host", "the host asked for", &o.HostField, []string{
			"request.host", "RequestHost", "ClientRequestHost", "x-host-header", "cs(Host)", "authority", ":authority",
			"http_host", "host", "server_name",
		}},
		fieldPath: {"path", "the path, URL or request line", &o.PathField, []string{
			"request_uri", "request.uri", "RequestPath", "ClientRequestURI", "ClientRequestPath", "cs-uri-stem", "x-envoy-origin-path",
			"request", "path", "uri", "url",
		}},
		fieldPlan: {"plan", "the client's plan", &o.PlanField, []string{"plan"}},
		fieldDuration: {"duration", "how long the request took", &o.DurationField, []string{
			"request_time", "duration_ms", "duration", "Duration", "time-taken",
		}},
		fieldStatus: {"status", "the response's status", &o.StatusField, []string{
			"status", "response_code", "DownstreamStatus", "EdgeResponseStatus", "sc-status", "status_code",
		}},
		fieldQuery: {usual: []string{"cs-uri-query", "args", "query_string", "query"}},
		fieldDate:  {usual: []string{"date"}},
		fieldEnd:   {usual: end},
	}
}

// headerNames returns the names under which Caddy, Traefik, Cloudflare, nginx and
// Envoy log a request's header.
func headerNames(header string) []string {
	header = http.CanonicalHeaderKey(header)
	lower := strings.ToLower(header)
	snake := strings.ReplaceAll(lower, "-", "_")
	return []string{"request.headers." + header, "request_" + header, "RequestHeaders." + lower, "http_" + snake, snake, lower}
}
