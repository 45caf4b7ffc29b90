package accesslog

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func noon() time.Time { return time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC) }

func compile(tb testing.TB, clients string) *compiled.Policy {
	tb.Helper()
	p, err := policy.Parse([]byte("clients: {" + clients + "}\nlimits: [{name: api, rate: 1/min}]"))
	if err != nil {
		tb.Fatal(err)
	}
	ready, err := compiled.Compile(p)
	if err != nil {
		tb.Fatal(err)
	}
	return ready
}

// withPolicy gives opts a policy that trusts no proxy, unless it has one.
func withPolicy(tb testing.TB, opts Options) Options {
	tb.Helper()
	if opts.Policy == nil {
		opts.Policy = compile(tb, "")
	}
	return opts
}

func mustRead(t *testing.T, text string, opts Options) *Log {
	t.Helper()
	log, err := Read(strings.NewReader(text), withPolicy(t, opts))
	if err != nil {
		t.Fatalf("%.200q: %v", text, err)
	}
	return log
}

func TestCLF(t *testing.T) {
	const ip, ms = "192.0.2.1", time.Millisecond
	for line, want := range map[string]Entry{
		`192.0.2.1 - - @ "GET /a%20b?key=s HTTP/1.1" 200 5`:                 {Client: ip, Method: "GET", Path: "/a%20b"},
		`192.0.2.1 - - @ "GET /a HTTP/1.1"`:                                 {Client: ip, Method: "GET", Path: "/a"},
		`192.0.2.1 - - @ "GET /a b HTTP/1.0" 200 5 "-" "cut 1.5`:            {Client: ip, Method: "GET", Path: "/a b"},
		`192.0.2.1 - - @ "GET /a" 200 5`:                                    {Client: ip, Method: "GET", Path: "/a"},
		`192.0.2.1 - - @ "GET /\"a\" \xC3\xA9 HTTP/1.1" 200 5`:              {Client: ip, Method: "GET", Path: "/%22a%22 %C3%A9"},
		`192.0.2.1 - - @ "GET http://u:pw@h.example:80?q HTTP/1.1" 200 5`:   {Client: ip, Method: "GET", Host: "h.example", Path: "/"},
		`192.0.2.1 - - @ "OPTIONS * HTTP/1.1" 200 5`:                        {Client: ip, Method: "OPTIONS", Path: "*"},
		`192.0.2.1 - - @ "CONNECT h.example:443 HTTP/1.1" 400 5`:            {Client: ip, Method: "CONNECT"},
		`192.0.2.1 - - @ "\x16\x03\x01 /" 400 5`:                            {Client: ip},
		`192.0.2.1 - - @ "" 400 0`:                                          {Client: ip},
		`192.0.2.1:4711 - Jo van Dam @ "-" 408 -`:                           {Client: ip},
		`192.0.2.1 ident - @ "-" 408 -`:                                     {Client: ip},
		`::ffff:192.0.2.1 - - @ "-" 408 -`:                                  {Client: ip},
		`[2001:DB8::1]:4711 - - @ "-" 408 -`:                                {Client: "2001:db8::1"},
		`192.0.2.1, 10.0.0.1 - - @ "-" 408 -`:                               {Client: ip},
		`Mar  1 12:00:00 web nginx: 192.0.2.1 - - @ "-" 408 -`:              {Client: ip},
		`api.example:443 host1.example - - @ "-" 408 -`:                     {Client: "host1.example", Host: "api.example"},
		`192.0.2.1 - - @ "-" 200 5 "-" "bot 9.5 rt=7" 81 0.012 0.010`:       {Client: ip, Duration: 12 * ms},
		`192.0.2.1 - - @ "-" 200 5 "-" "-" ua="a 2.0 b" urt="0.1" rt=0.250`: {Client: ip, Duration: 250 * ms},
		`192.0.2.1 - - @ "-" 200 5 request_time="1.5"`:                      {Client: ip, Duration: 1500 * ms},
		`192.0.2.1 - - @ "-" 200 5 "-" "-" 7 "web" "http://10.0.0.2" 3ms`:   {Client: ip, Duration: 3 * ms},
		`192.0.2.1 - - @ "-" 200 5 "-" "-" 10.0.0.2 1234`:                   {Client: ip},
	} {
		want.Line, want.Time = 1, noon()
		if strings.Contains(line, "request_time") {
			want.Time = noon().Add(-time.Second) // nginx stamps the end
		}
		text := strings.Replace(line, " @ ", " [01/Mar/2025:07:00:00 -0500] ", 1)
		if got := mustRead(t, text, Options{}).Entries[0]; got != want {
			t.Errorf("%s\n got %+v\nwant %+v", line, got, want)
		}
	}
}

func TestJSONOfFourServersNeedsNoFlags(t *testing.T) {
	log := mustRead(t, strings.Replace(sample(t, "servers.jsonl"), "}\n", "},\n", 1), Options{})
	if len(log.Entries) != 4 {
		t.Fatalf("got %+v, want 4 entries", log)
	}
	for i, got := range log.Entries {
		want := Entry{Line: i + 1, Time: noon(), Client: "192.0.2.1", Method: "GET", Host: "api.example", Path: "/v1/items", Duration: 250 * time.Millisecond}
		if got != want {
			t.Errorf("got %+v\nwant %+v", got, want)
		}
	}
}

func TestJSONFieldsChosenByFlag(t *testing.T) {
	var opts Options
	fs := flag.NewFlagSet("replay", flag.ContinueOnError)
	opts.RegisterFlags(fs)
	if err := fs.Parse(strings.Fields(`-format json -time-field at -client-field net.peer.ip -token-field h.Key -method-field http.verb
		-host-field site -path-field link -plan-field user.tier -duration-field took -duration-unit us`)); err != nil {
		t.Fatal(err)
	}
	got := mustRead(t, `{"ip":"10.0.0.1","at":"1740830400000","net":{"peer":{"ip":"192.0.2.1"}},"h":{"Key":["bearer tok-1"]},`+
		`"http.verb":"PUT","site":"a.example","link":"https:\/\/b.example\/x?y","user":{"tier":"pro"},"took":1500}`, opts).Entries[0]
	if got.TokenDigest == nil || *got.TokenDigest != policy.DigestToken("tok-1") {
		t.Errorf("digest %v is not that of the bare token", got.TokenDigest)
	}
	got.TokenDigest = nil
	want := Entry{Line: 1, Time: noon(), Client: "192.0.2.1", Method: "PUT", Host: "a.example", Path: "/x", Plan: "pro", Duration: 1500 * time.Microsecond}
	if got != want {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestTimes(t *testing.T) {
	for stamp, after := range map[string]time.Duration{
		`1740830400`:                       0,
		`"1740830400.123"`:                 123 * time.Millisecond,
		`1.7408304005e9`:                   500 * time.Millisecond,
		`1740830400123`:                    123 * time.Millisecond,
		`1740830400000123`:                 123 * time.Microsecond,
		`1740830400000000123`:              123,
		`"2025-03-01T12:00:00.000000123Z"`: 123,
		`"2025-03-01T14:00:00+0200"`:       0,
		`"2025-03-01 14:00:00+02"`:         0,
		`"2025-03-01 14:00:00 +0200"`:      0,
		`"2025-03-01 12:00:00,5"`:          500 * time.Millisecond,
		`"01/Mar/2025:13:00:00 +0100"`:     0,
	} {
		got := mustRead(t, `{"ip":"192.0.2.1","time":`+stamp+`}`, Options{}).Entries[0].Time
		if want := noon().Add(after); !got.Equal(want) {
			t.Errorf("%s: got %v, want %v", stamp, got, want)
		}
	}
	for _, stamp := range []string{"", "-1", "1e99", "20250301120000", "01/02/2025 12:00:00", "9999-01-01T00:00:00Z", "31/Feb/2025:12:00:00 +0000"} {
		if got, ok := parseTime(stamp); ok {
			t.Errorf("%q read as %v", stamp, got)
		}
	}
}
