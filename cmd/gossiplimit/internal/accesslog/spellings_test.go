package accesslog

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// spellings has each format as a template. 10.0.0.1 is a trusted proxy.
var spellings = []struct{ format, template string }{
	{"common or combined", `<ip> - - [<start.clf>] "<method> <uri> HTTP/1.1" 200 5 "-" "<agent>" <ms>ms`},
	{"common or combined", `app.example:443 <ip> - jo [<end.clf>] "<method> <uri> HTTP/1.1" 200 5 "-" "<agent>" rt=<s>`},
	{"nginx main", `<ip> - - [<end.clf>] "<method> <uri> HTTP/1.1" 200 5 "-" "<agent>" "-" <s>`},
	{"nginx main", `<ip> - - [<end.clf>] "<method> <uri> HTTP/1.1" 200 5 "-" "<agent>" "198.51.100.66" <s>`},
	{"nginx main", `10.0.0.1 - - [<end.clf>] "<method> <uri> HTTP/1.1" 200 5 "https://a.example/" "<agent>" "<chain>" <s>`},
	{"Traefik", `<ip> - - [<start.clf>] "<method> <uri> HTTP/2.0" 200 5 "-" "<agent>" 7 "web@file" "http://10.0.1.5" <ms>ms`},
	{"AWS ALB", `h2 <end> app/web/01 <ip>:4711 10.0.1.5:80 -1 -1 -1 504 - 9 5 "<method> https://app.example:443<uri> HTTP/2.0" "<agent>" - - arn:x "Root=1" "-" "-" 0 <start> "forward" "-"`},
	{"AWS ALB", `ws <end> app/web/01 <ip:port> - 0.000 <s> -1 101 101 9 5 "<method> ws://app.example:80<uri> HTTP/1.1" "<agent>" - - arn:x "Root=1"`},
	{"AWS Classic ELB", `<start> web <ip>:4711 10.0.1.5:80 0 <s> 0 200 200 0 5 "<method> http://app.example:80<uri> HTTP/1.1" "<agent>" - -`},
	{"AWS CloudFront", "<end.w3c>\tAMS1\t5\t<ip>\t<method>\td0.example\t<stem>\t200\t-\tcurl\t-\t-\tMiss\tid\tapp.example\thttps\t9\t<s>\t-\tTLSv1.3"},
	{"AWS CloudFront", "<end.w3c>\tAMS1\t5\t10.0.0.1\t<method>\tapp.example\t<stem>\t200\t\tcurl\t-\t-\tMiss\tid\t-\thttps\t9\t<s>\t<chain.w3c>\t-"},
	{"HAProxy", `<ip>:4711 [<start.haproxy>] www~ app/<NOSRV> 0/-1/-1/-1/<ms> 503 5 - - SC-- 1/1/0/0/0 0/0 "<method> <uri> HTTP/1.1"`},
	{"HAProxy", `<ip>:4711 [<start.haproxy>] www app/a 0/0/1/2/+<ms> 200 +5 - - ---- 1/1/0/0/0 0/0 {a b|c} {} "<method> https://app.example<uri> HTTP/2.0" 0/0/0/0/0 -/TLSv1.3/x`},
	{"Envoy", `[<start>] "<method> <uri> HTTP/1.1" 200 - 0 5 <ms> 1 "<ip>" "<agent>" "id" "app.example" "10.0.1.5:80"`},
	{"Envoy", `[<start>] "<method> <uri> HTTP/2" 503 UF,URX 0 5 <ms> - "<chain>,10.0.0.1" "<agent>" "id" "app.example:8443" "-"`},
	{"Istio", `[<start>] "<method> <uri> HTTP/1.1" 503 UF reset{failure} - "TLS error: 1" 0 5 <ms> - "-" "<agent>" "id" "app.example" "-" outbound|80||web - 10.0.1.4:80 <ip:port> - default`},
	{"Envoy Gateway JSON", `{":authority":"app.example","downstream_remote_address":"10.0.0.1:4711","duration":"<ms>","method":"<method>","start_time":"<start>","x-envoy-origin-path":"<uri>","x-forwarded-for":"<chain>,10.0.0.1"}`},
	{"Envoy or Contour JSON", `{"@timestamp":"<start>","authority":"app.example","downstream_remote_address":"<ip:port>","duration":<ms>,"method":"<method>","path":"<uri>","x_forwarded_for":null}`},
	{"Envoy or Contour JSON", `{"@timestamp":"<start>","authority":"app.example","duration":"<ms>","method":"<method>","path":"<uri>","x_forwarded_for":"<ip>"}`},
	{"Cloudflare JSON", `{"ClientIP":"<ip>","ClientRequestHost":"app.example","ClientRequestMethod":"<method>","ClientRequestURI":"<uri>","EdgeEndTimestamp":<end.ns>,"EdgeStartTimestamp":<start.ns>}`},
	{"Cloudflare JSON", `{"ClientIP":"<ip>","ClientRequestMethod":"<method>","ClientRequestPath":"<uri>","EdgeStartTimestamp":"<start>","EdgeEndTimestamp":"<end>"}`},
	{"nginx JSON", `{"time_local":"<end.clf>","remote_addr":"10.0.0.1","http_x_forwarded_for":"<chain>","request":"<method> <uri> HTTP/1.1","request_time":"<s>"}`},
	{"Caddy JSON", `{"ts":"<end>","logger":"http.log.access","request":{"remote_ip":"<ip>","method":"<method>","uri":"<uri>"},"duration":<s>}`},
	{"Traefik JSON", `{"ClientHost":"<ip>","Duration":<ms>000000,"RequestMethod":"<method>","RequestPath":"<uri>","StartLocal":"<start>","time":"<end>"}`},
	{"Traefik JSON", `{"ClientHost":"<chain>,10.0.0.1","Duration":<ms>000000,"RequestMethod":"<method>","RequestPath":"<uri>","time":"<end>"}`},
}

func pick(rng *rand.Rand, from ...string) string { return from[rng.IntN(len(from))] }

// request is an entry, and how a log may spell its parts.
type request struct {
	Entry
	ip, chain, query, agent string
}

func randomRequest(rng *rand.Rand) request {
	r := request{
		Entry: Entry{
			Time: noon().Add(time.Duration(rng.IntN(86400)) * time.Second), Duration: time.Duration(1+rng.IntN(9000)) * time.Millisecond,
			Method: pick(rng, "GET", "POST", "DELETE"), Path: pick(rng, "/", "/login", "/a%20b/c", "/x[1]", "/a:b|c"),
		},
		ip:    fmt.Sprintf(pick(rng, "203.0.113.%d", "::ffff:192.0.2.%d", "2001:db8::%d", "2001:0DB8:1:2:3:4:5:%d"), 1+rng.IntN(250)),
		query: pick(rng, "", "?a=1", "?next=http://b.example/[x]"),
		agent: pick(rng, "-", "curl/8.5.0", "Mozilla/5.0 (X11; rv:1.0) 9.5 [en]", "note: 192.0.2.77 - - | 3ms"),
	}
	r.Client = netip.MustParseAddr(r.ip).Unmap().String()
	r.chain = pick(rng, "", "198.51.100.66, ", "junk,") + r.ip + pick(rng, "", ", 10.0.0.7", ",10.0.0.7, 10.0.0.8")
	return r
}

func (r request) write(template string) string {
	pairs := []string{
		"<ip>", r.ip, "<ip:port>", netip.AddrPortFrom(netip.MustParseAddr(r.ip), 4711).String(),
		"<chain>", r.chain, "<chain.w3c>", strings.ReplaceAll(r.chain, " ", "%20"),
		"<method>", r.Method, "<uri>", r.Path + r.query, "<stem>", strings.ReplaceAll(r.Path, "%", "%25"), "<agent>", r.agent,
		"<ms>", strconv.FormatInt(r.Duration.Milliseconds(), 10), "<s>", fmt.Sprintf("%.3f", r.Duration.Seconds()),
	}
	for name, at := range map[string]time.Time{"<start": r.Time, "<end": r.Time.Add(r.Duration)} {
		pairs = append(pairs,
			name+">", at.Format("2006-01-02T15:04:05.000Z"), name+".ns>", strconv.FormatInt(at.UnixNano(), 10),
			name+".clf>", at.In(time.FixedZone("", -5*3600)).Format("02/Jan/2006:15:04:05 -0700"),
			name+".haproxy>", at.Format("02/Jan/2006:15:04:05.000"), name+".w3c>", at.Format("2006-01-02\t15:04:05"))
	}
	return strings.NewReplacer(pairs...).Replace(template)
}

func before(prefixes ...string) func(*rand.Rand, string) string {
	return func(rng *rand.Rand, line string) string { return pick(rng, prefixes...) + line }
}

func docker(text, stream string) string {
	quoted, _ := json.Marshal(text) // strings always marshal
	return `{"log":` + string(quoted) + `,"stream":"` + stream + `","time":"2025-03-02T00:00:00.5Z"}`
}

var wrappers = []struct {
	kinds string
	wrap  func(rng *rand.Rand, line string) string
}{
	{"", before("", "  ")},
	{"CRI", before("2025-03-02T00:00:00.5Z stdout F ", "2025-03-02T01:00:00.123456789+01:00 stderr F ")},
	{"CRI", func(rng *rand.Rand, line string) string {
		cut := 1 + rng.IntN(len(line)-1)
		const at = "2025-03-02T00:00:00Z "
		return at + "stdout P " + line[:cut] + "\n" + at + "stderr F \n" + at + "stdout F " + line[cut:]
	}},
	{"Docker JSON", func(rng *rand.Rand, line string) string { return docker(line+pick(rng, "\n", "\r\n", ""), "stdout") }},
	{"Docker JSON", func(rng *rand.Rand, line string) string {
		line = strings.Repeat(" ", dockerPiece-1-rng.IntN(len(line)-1)) + line
		return docker(line[:dockerPiece], "stdout") + "\n" + docker(line[dockerPiece:]+"\n", "stdout")
	}},
	{"timestamp", before("2025-03-02T00:00:00.000000001Z ")},
	{"kubectl", before("[pod/web-7d9c5/proxy] ")},
	{"kubectl timestamp", before("[pod/web-0/proxy] 2025-03-02T00:00:00.5Z ")},
	{"Compose", before("web-1  | ", "web_1 | ", "web.1.x7@node2    | ", "\x1b[36mweb-1  | \x1b[0m", "\x1b[33mweb_1  |\x1b[0m ")},
	{"Compose timestamp", before("web-1  | 2025-03-02T00:00:00.5Z ")},
	{"syslog", before("Mar  2 00:00:00 lb proxy[812]: ", "<134>Mar 12 00:00:00 proxy: ", "2025-03-02T00:00:00.5+00:00 lb.example proxy[8]: ",
		"<134>1 2025-03-02T00:00:00Z lb proxy 812 - - ", "<134>1 2025-03-02T00:00:00Z - proxy - - - ")},
	{"CRI syslog", before("2025-03-02T00:00:00.5Z stdout F <134>Mar  2 00:00:00 proxy[8]: ")},
}

func TestEveryFormatBehindEveryPrefix(t *testing.T) {
	opts := Options{Policy: compile(t, "trusted_proxies: [10.0.0.0/8]")}
	rng := rand.New(rand.NewPCG(14, 0))
	for _, s := range spellings {
		for _, w := range wrappers {
			var requests []request
			var lines []string
			for range 5 {
				r := randomRequest(rng)
				requests, lines = append(requests, r), append(lines, w.wrap(rng, r.write(s.template)))
			}
			log := mustRead(t, strings.Join(lines, "\n"), opts)
			if len(log.Entries) != len(lines) || len(log.Formats) != 1 || log.Formats[0].Name != s.format || strings.Join(log.Prefixes, " ") != w.kinds {
				t.Errorf("%.500q: read as %v behind %q, skipping %v", lines[0], log.Formats, log.Prefixes, log.FirstSkips)
				continue
			}
			slices.SortFunc(log.Entries, func(a, b Entry) int { return a.Line - b.Line })
			for i, got := range log.Entries {
				want := requests[i].Entry
				want.Line = got.Line
				if strings.Contains(s.template, "app.example") {
					want.Host = "app.example"
				}
				if got != want {
					t.Errorf("%.500q\n got %+v\nwant %+v", lines[i], got, want)
				}
			}
		}
	}
}

// A line that is cut short, or is behind words that are no known prefix, has the
// right client or is skipped. Only a cut before the forwarded address leaves the proxy.
func TestDamagedLinesGiveNoOtherClient(t *testing.T) {
	opts := Options{Policy: compile(t, "trusted_proxies: [10.0.0.0/8]")}
	rng := rand.New(rand.NewPCG(15, 0))
	for _, s := range spellings {
		r := randomRequest(rng)
		line := r.write(s.template)
		var lines []string
		for end := range len(line) {
			lines = append(lines, line[:end])
		}
		for _, words := range []string{"web ", "web.example ", "web proxy ", "default web-0 proxy ", "INFO: ", "access.log:", "[web] "} {
			lines = append(lines, words+line)
		}
		lines = append(lines, line)
		for _, e := range mustRead(t, strings.Join(lines, "\n"), opts).Entries {
			if e.Client != r.Client && (e.Client != "10.0.0.1" || lines[e.Line-1] == line) {
				t.Errorf("%q has the client %q", lines[e.Line-1], e.Client)
			}
		}
	}
}

func TestAClientIsAnAddressOrAHostName(t *testing.T) {
	for _, client := range []string{
		"-", "unix:", "unix", "unknown", "12345", "192.0.2", "192.0.2.256", "2001:db8:::1", "jo@example.com", "a/b", "a..b", "é",
		"2025-03-01T12:00:01.5Z", "stdout:F", strings.Repeat("a.", 200) + "example",
	} {
		for _, s := range spellings {
			if !strings.Contains(s.template, "<ip>") {
				continue
			}
			line := randomRequest(rand.New(rand.NewPCG(1, 0))).write(strings.Replace(s.template, "<ip>", client, 1))
			if log := mustRead(t, good+line, Options{}); log.Skipped != 1 {
				t.Errorf("%q was read: %+v", line, log.Entries)
			}
		}
	}
	if log := mustRead(t, good+`{"time":1,"ip":"a b","token":"x"}`, Options{}); log.Skipped != 1 {
		t.Errorf("a token made up for a bad client: %+v", log.Entries)
	}
}

func TestForwardedAddresses(t *testing.T) {
	const trust, proxy, client = "trusted_proxies: [10.0.0.0/8]", "10.0.0.1", "203.0.113.9"
	main := func(header string) string {
		return `10.0.0.1 - - [01/Mar/2025:12:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "-" "` + header + `"`
	}
	for _, c := range []struct {
		clients, line, want    string
		untrusted, unforwarded int
	}{
		{"", main(client), proxy, 1, 0},
		{"", main("-"), proxy, 0, 0},
		{"", main("10.0.0.1, 198.51.100.1"), proxy, 0, 0},
		{trust, main(client + ":4711"), client, 0, 0},
		{trust, main("10.0.0.7, 10.0.0.8"), "10.0.0.8", 0, 0},
		{trust, main("-"), proxy, 0, 1},
		{trust, main("app.example"), proxy, 0, 1},
		{trust + ", address_header: X-Real-IP", main(client), proxy, 0, 1},
		{trust + ", address_header: X-Real-IP", `{"time":1,"ip":"10.0.0.1","http_x_forwarded_for":"192.0.2.1","http_x_real_ip":"203.0.113.9"}`, client, 0, 0},
		{trust + ", address_header: Forwarded", `{"time":1,"ip":"10.0.0.1","request_Forwarded":"for=203.0.113.9;proto=https"}`, client, 0, 0},
		{"", `[2025-03-01T12:00:00.000Z] "GET / HTTP/1.1" 200 - 0 5 1 1 "192.0.2.1,10.0.0.1"`, proxy, 1, 0},
	} {
		log := mustRead(t, c.line, Options{Policy: compile(t, c.clients)})
		if got := log.Entries[0].Client; got != c.want || log.Untrusted != c.untrusted || log.Unforwarded != c.unforwarded {
			t.Errorf("{%s} %s: got %s, %d untrusted and %d unforwarded", c.clients, c.line, got, log.Untrusted, log.Unforwarded)
		}
	}
}

func TestFlagsOverruleTheFormat(t *testing.T) {
	opts := Options{Policy: compile(t, "trusted_proxies: [10.0.0.1]"), chosen: [fieldCount]string{fieldForwarded: "via"}, timeMarks: marksEnd, durationUnit: "ms"}
	got := mustRead(t, `{"time":1740830401500,"ip":"10.0.0.1","via":"192.0.2.1","duration":1500}`, opts).Entries[0]
	if got.Client != "192.0.2.1" || !got.Time.Equal(noon()) {
		t.Errorf("got %+v", got)
	}
	got = mustRead(t, strings.TrimSpace(good)+" 2.500", Options{timeMarks: marksStart}).Entries[0]
	if !got.Time.Equal(noon()) {
		t.Errorf("got %+v", got)
	}
}

func TestCloudFrontHeaderOrdersTheColumns(t *testing.T) {
	log := mustRead(t, "#Version: 1.0\n#Fields: cs-uri-stem c-ip timestamp(ms) time-taken\n/a\t192.0.2.1\t1740830400250\t0.250\n/a\t192.0.2.1", Options{})
	want := Entry{Line: 3, Time: noon(), Client: "192.0.2.1", Path: "/a", Duration: 250 * time.Millisecond}
	if !slices.Equal(log.Entries, []Entry{want}) || log.Skipped != 1 {
		t.Errorf("got %+v", log)
	}
}

func TestSplitLinesThatCannotBeJoinedAreCounted(t *testing.T) {
	const piece, last = "2025-03-01T12:00:00Z stdout P ", "2025-03-01T12:00:00Z stdout F "
	log := mustRead(t, strings.Repeat(piece+strings.Repeat("x", maxLine/2)+"\n", 4)+last+"x\n"+last+good+piece+good, Options{})
	want := []Skip{{5, errTooLong.Error()}, {7, errUnfinished.Error()}}
	if len(log.Entries) != 1 || !slices.Equal(log.FirstSkips, want) {
		t.Errorf("got %+v", log)
	}
}
