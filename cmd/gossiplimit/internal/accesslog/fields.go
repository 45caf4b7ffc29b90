package accesslog

import (
	"net/http"
	"strings"
)

// field is a part of a request that a log may give.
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
