package accesslog

import (
	"errors"
	"flag"
	"fmt"
	"time"
)

const (
	formatAuto = "auto"
	formatCLF  = "clf"
	formatJSON = "json"

	defaultMaxRequests = 20_000_000
)

// Options says how to read a log. The zero value reads every format that
// needs no flag.
type Options struct {
	// Format is "clf", "json", or "auto" or empty to tell by each line.
	Format string

	// Each names a JSON field, with dots between nested keys. An empty one
	// tries the usual names of nginx, Caddy, Envoy and Traefik.
	TimeField, ClientField, TokenField, MethodField string
	HostField, PathField, PlanField, DurationField  string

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

// RegisterFlags defines a flag for each option but Progress.
func (o *Options) RegisterFlags(fs *flag.FlagSet) {
	fs.StringVar(&o.Format, "format", formatAuto, "log `format`: auto, clf (common or combined) or json (JSON Lines)")
	for _, spec := range o.fields() {
		fs.StringVar(spec.chosen, spec.name+"-field", "", "JSON `field` with "+spec.holds+"; a.b for a nested one (default: the usual names)")
	}
	fs.StringVar(&o.DurationUnit, "duration-unit", "", "`unit` of a JSON duration: s, ms, us or ns (default: by the field's name)")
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
	fieldToken
	fieldMethod
	fieldHost
	fieldPath
	fieldPlan
	fieldDuration
	fieldCount
)

type fieldSpec struct {
	name, holds string
	chosen      *string
	usual       []string // best first
}

func (o *Options) fields() [fieldCount]fieldSpec {
	return [fieldCount]fieldSpec{
		fieldTime: {"time", "the time", &o.TimeField, []string{
			"msec", envoyTime, "StartUTC", "ts", "@timestamp", "timestamp", "time_iso8601", "time_local", "time",
		}},
		fieldClient: {"client", "the client's address", &o.ClientField, []string{
			"request.client_ip", "request.remote_ip", "request.remote_addr", "ClientHost", "ClientAddr", "client_ip", "remote_addr",
			"downstream_remote_address", "downstream_remote_address_without_port", "remote_ip", "client", "ip",
		}},
		fieldToken: {"token", "the token", &o.TokenField, []string{
			"http_authorization", "request.headers.Authorization", "request_Authorization", "authorization", "token", "api_key",
		}},
		fieldMethod: {"method", "the method", &o.MethodField, []string{
			"request_method", "request.method", "RequestMethod", "method",
		}},
		fieldHost: {"host", "the host asked for", &o.HostField, []string{
			"request.host", "RequestHost", "authority", "http_host", "host", "server_name",
		}},
		fieldPath: {"path", "the path, URL or request line", &o.PathField, []string{
			"request_uri", "request.uri", "RequestPath", "request", "path", "uri", "url",
		}},
		fieldPlan: {"plan", "the client's plan", &o.PlanField, []string{"plan"}},
		fieldDuration: {"duration", "how long the request took", &o.DurationField, []string{
			"request_time", "duration_ms", "duration", "Duration",
		}},
	}
}
