package policy

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/bucket"
)

func mustMarshal(t testing.TB, text string) []byte {
	t.Helper()
	p, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	written, err := p.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return written
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", "..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestJSONAsProgramsWriteIt(t *testing.T) {
	got := mustMarshal(t, `{"limits":[{"name":"a","rate":"5\/s","cost":2.0,"plans":{"\u00e9\ud83d\ude00":"6/s"}}]}`)
	if want := mustMarshal(t, "limits: [{name: a, rate: 5/s, cost: 2, plans: {é😀: 6/s}}]"); !bytes.Equal(got, want) {
		t.Errorf("got\n%s", got)
	}
}

func TestAsPeopleTypeIt(t *testing.T) {
	const clean = "limits:\n  - name: a\n    match: {methods: [POST], path: /x}\n    by: ip\n    rate: 100/min\n    algorithm: token-bucket\n    strict: true\n"
	swap := func(old, with string) string { return strings.Replace(clean, old, with, 1) }
	want := mustMarshal(t, clean)
	for _, text := range []string{
		strings.ReplaceAll(clean, "\n", "\r\n"), "\ufeff" + clean, "\ufeff# note\r\n" + clean, strings.TrimSpace(clean), "---\n" + clean + "---\n",
		swap("100/min", "100 per minute"), swap("methods: [POST]", "method: post"), swap("path: /x", "paths: [/x]"),
		swap("by: ip", "by:\tIP"), swap("token-bucket", "Token_Bucket"), swap("true", "yes"),
		swap("by: ip", "<<: {by: ip, rate: 1/s}"), "clients: {token_header: authorization, ipv6_prefix: /64}\n" + clean,
		"{\n\t\"limits\": [{\"name\": \"a\", \"match\": {\"method\": \"POST\", \"path\": \"/x\"},\n\t\"by\": \"ip\", \"rate\": \"100/m\", \"algorithm\": \"token-bucket\", \"strict\": true}]}",
	} {
		if got := mustMarshal(t, text); !bytes.Equal(got, want) {
			t.Errorf("%q gives\n%s", text, got)
		}
	}
}

const oneLimit = "limits:\n  - name: a\n    rate: 1/s\n"

type refusal struct {
	text  string
	line  int
	cause string
}

func refusals() []refusal {
	const slots = "limits:\n  - name: a\n    concurrency: 2\n"
	return []refusal{
		{"", 0, "empty"},
		{"# nothing\n", 0, "empty"},
		{"```yaml\n" + oneLimit, 1, "cannot begin with"},
		{"// note\n{\"limits\": []}", 1, "begin a comment with #"},
		{oneLimit + "    cost: 1.000\n", 4, "whole number"},
		{oneLimit + "    by:\u00a0ip\n", 4, "line 4 has a no-break space"},
		{oneLimit + "# caf\xe9\n", 0, "UTF-8"},
		{"limits: []\n", 1, "no limits"},
		{"limits:\n", 1, "no value"},
		{"limits:\n  - name: a\n", 2, "no rate or concurrency"},
		{"limits:\n  - rate: 1/s\n", 2, "no name"},
		{"limits:\n  name: a\n", 2, "must be a list"},
		{"limits:\n  - name: é\n    rate: 1/s\n", 2, "printable ASCII"},
		{"limits:\n  - name: a\n    rate: 10\n", 3, "100/min"},
		{"limits:\n\t- name: a\n", 2, "tab"},
		{oneLimit + "\tby: ip\n", 4, "tab"},
		{oneLimit + "    rate: 2/s\n", 4, "duplicate key"},
		{oneLimit + "  - name: a\n    rate: 1/s\n", 4, "duplicate name"},
		{oneLimit + "---\n" + oneLimit, 4, "second YAML document"},
		{oneLimit + "    brust: 2\n", 4, `did you mean "burst"`},
		{oneLimit + "    \"x\\e[2J\": 2\n", 4, `"x\x1b[2J"`},
		{oneLimit + "    burst: 2\n", 4, "token-bucket"},
		{oneLimit + "    algorithm: token-buckt\n", 4, `did you mean "token-bucket"`},
		{oneLimit + "    by: tokn\n", 4, `did you mean "token"`},
		{oneLimit + "    cost: 0\n", 4, "1 or more"},
		{oneLimit + "    costs: [{match: {path: /a}}]\n", 4, "needs a match and a cost"},
		{oneLimit + "    queue: 2\n", 4, "leaky-bucket"},
		{oneLimit + "    max_delay: 2\n", 4, "with its unit"},
		{oneLimit + "    concurrency: 2\n", 4, "two limits"},
		{oneLimit + "    timezone: Europe/Berlin\n", 4, "fixed-window"},
		{oneLimit + "    timezone: Local\n", 4, "unknown timezone"},
		{oneLimit + "    strict: maybe\n", 4, "true or false"},
		{oneLimit + "    priority: hihg\n", 4, `did you mean "high"`},
		{oneLimit + "    plans:\n      pro: 600\n", 5, "100/min"},
		{oneLimit + "    plans:\n      pro: {}\n", 5, "changes nothing"},
		{oneLimit + "    match: {path: /a, paths: [/b]}\n", 4, "duplicate key"},
		{oneLimit + "    match: {paths: []}\n", 4, "empty list"},
		{oneLimit + "    match:\n      paths:\n        - /a\n        - /api/*\n", 7, "not a wildcard"},
		{oneLimit + "    match: {path: login}\n", 4, "begin with a slash"},
		{oneLimit + "    match: {host: \"https://a.example\"}\n", 4, "not a host"},
		{oneLimit + "    match: {host: \"a.*.example\"}\n", 4, "not a host"},
		{oneLimit + "    match: {host: \"*\"}\n", 4, "not a host"},
		{oneLimit + "    match:\n      host: *.example.com\n", 5, "in quotes"},
		{oneLimit + "    match: {path: \"/a.{format}/b\"}\n", 4, "must end the pattern"},
		{oneLimit + "    match: {path: \"/a.{ext}\"}\n", 4, "the suffix .{format}"},
		{oneLimit + "    match: {method: \"*\"}\n", 4, "not a method"},
		{oneLimit + "    by: global\n    overrides: {a: 1/s}\n", 5, "global"},
		{oneLimit + "    overrides: {10.0.0.0/8: 1/s}\n", 4, "one client"},
		{oneLimit + "    reserved: [{plan: a, slots: 1}]\n", 4, "concurrency"},
		{slots + "    reserved:\n      - {plan: a, slots: 2}\n      - {plan: b, slots: 1}\n", 6, "more slots"},
		{slots + "    plans: {pro: {rate: 1/s}}\n", 4, "number of slots"},
		{oneLimit + "clients: {trusted_proxies: [10.0.0/8]}\n", 4, "not an address"},
		{oneLimit + "priorities: [{priority: low}]\n", 4, "a plan or a match"},
		{"call_site_limits: false\n", 0, "no limits"},
		{oneLimit + "    by: []\n", 4, "empty list"},
		{oneLimit + "    by:\n      - client\n      - atr:model\n", 6, `did you mean "attr"`},
		{oneLimit + "    by: [ip, IP]\n", 4, "twice"},
		{oneLimit + "    by: [global, ip]\n", 4, "adds nothing"},
		{oneLimit + "    by: [ip, attr: model]\n", 4, "no space after its colon"},
		{oneLimit + "    by: query\n", 4, "needs a name"},
		{oneLimit + "    by: ip:4\n", 4, "takes no name"},
		{oneLimit + "    by: cookie:id=SECRET\n", 4, "nothing else"},
		{oneLimit + "    by: query:key=SECRET\n", 4, "nothing else"},
		{oneLimit + "    by: param:id\n", 4, "needs a match"},
		{oneLimit + "    by: param:id\n    match: {paths: [\"/a/{id}\", \"/b/{ID}\"]}\n", 5, "no wildcard {id}"},
		{oneLimit + "    by: host\n    overrides: {\"*.a.test\": 2/s}\n", 5, "one host"},
		{oneLimit + "    explicit: true\n    match: {path: /a}\n", 5, "would do nothing"},
		{oneLimit + "    anchor: 2027-01-09\n", 4, "fixed-window"},
		{oneLimit + "    algorithm: fixed-window\n    plans:\n      pro: {anchor: 2027-01-09}\n", 6, "per month"},
		{oneLimit + "    anchor: 01/09/2027\n", 4, "year-month-day"},
		{oneLimit + "    anchor: 2027-02-30\n", 4, "not a date"},
		{oneLimit + "    anchor: 2027-01-09T10:00:00Z\n", 4, "no time of day"},
		{oneLimit + "    notify_at: [80]\n", 4, "percentages"},
		{oneLimit + "    notify_at: [0%]\n", 4, "from 1% to 100%"},
		{oneLimit + "    count_status: [41]\n", 4, "HTTP statuses"},
		{oneLimit + "    count_status: 4xx\n    reset_status: 404\n", 5, "in both"},
		{oneLimit + "    ban: {up_to: 1h}\n", 4, "needs its length"},
		{oneLimit + "    ban: 60\n", 4, "with its unit"},
		{oneLimit + "    ban:\n      for: 1h\n      up_to: 1m\n", 6, "less than for"},
		{slots + "    ban: 1m\n", 4, "needs a rate"},
		{slots + "    notify_at: 80%\n", 4, "needs a rate"},
		{slots + "    count_status: 401\n", 4, "needs a rate"},
		{"limits:\n- &a {name: a, rate: 1/s,\n  burst: 2, algorithm: token-bucket}\n- {<<: *a, name: b, algorithm: fixed-window}\n", 3, "burst has no meaning"},
		{oneLimit + "    match:\n      method: GET\n      path: login\n", 6, "begin with a slash"},
		{"limits: [" + strings.Repeat("{}, ", maxLimits+1) + "]", 1, "at most 10000 limits"},
		{"limits: &a [*a]\n", 1, "alias refers"},
		{oneLimit + "    match: {path: /" + strings.Repeat("a", 1024) + "}\n", 4, "longer than 1024"},
		{oneLimit + "    match: {path: \"/a?key=SECRET\"}\n", 4, "cannot hold a query"},
		{oneLimit + "    match: {path: /a//b}\n", 4, `write "/a/b"`},
		{oneLimit + "    match: {path: \"/{rest...}/b\"}\n", 4, "must come last"},
		{oneLimit + "    match: {path: \"/{a}/{a}\"}\n", 4, "its own name"},
		{oneLimit + "    match: {path: \"/{1st}\"}\n", 4, "its own name"},
		{oneLimit + "    match: {path: \"/users/:id\"}\n", 4, "write {name}"},
		{oneLimit + "    match: {path: /users/{id}}\n", 3, "quote a pattern"},
		{oneLimit + "    match: {method: GET, path: POST /a}\n", 4, "keep one"},
		{oneLimit + "    match: {paht: /a}\n", 4, `did you mean "path"`},
		{oneLimit + "    match: {path:/a}\n", 4, "space after its colon"},
		{oneLimit + "    by: [" + strings.Repeat("ip, ", maxDimensions) + "host]\n", 4, "at most 8"},
		{oneLimit + "    by: ip\n    overrides: {acme: 2/s}\n", 5, "by address"},
		{oneLimit + "    overrides: {192.0.2.7: 2/s, 192.0.2.7/32: 3/s}\n", 4, "same client"},
		{oneLimit + "    plans: {" + strings.Repeat("p", maxName+1) + ": 2/s}\n", 4, "1 to 256 bytes"},
		{oneLimit + "    max_delay: 2s\n", 4, "leaky-bucket"},
		{oneLimit + "    algorithm: leaky-bucket\n    queue: unlimited\n", 5, "needs a size"},
		{oneLimit + "    algorithm: leaky-bucket\n    max_delay: 400d\n", 5, "366 days"},
		{oneLimit + "    algorithm: leaky-bucket\n    queue: 2\n    burst: 2\n", 6, "keep one"},
		{oneLimit + "    algorithm: leaky-bucket\n    max_delay: 1s\n    burst: 2\n", 6, "keep one"},
		{oneLimit + "    ban: 400d\n", 4, "366 days"},
		{slots + "    algorithm: token-bucket\n", 4, "counts a rate"},
		{slots + "    reserved: [{slots: 1}]\n", 4, "a plan or a match"},
		{slots + "    reserved: [" + strings.Repeat("{plan: a, slots: 1}, ", maxReservations+1) + "]\n", 4, "at most 4"},
		{oneLimit + "priorities: [" + strings.Repeat("{plan: a, match: {path: /a}, priority: low}, ", maxPlanRules+1) + "]\n", 4, "at most 64"},
		{"limits: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), 1, "nest"},

		{"SECRET\n", 1, "must be a mapping"},
		{oneLimit + "clients:\n  tokens: SECRET\n", 5, "must be a mapping"},
		{oneLimit + "clients:\n  tokens:\n    SECRET: a\n    SECRET: b\n", 7, "duplicate key"},
		{oneLimit + "clients:\n  tokens:\n    SECRET:\n", 6, "no value"},
		{oneLimit + "clients:\n  tokens:\n    a: b\n  SECRET: b\n", 7, "unknown key"},
		{oneLimit + "clients:\n  tokens:\n    a: b\nSECRET: b\n", 7, "unknown key"},
		{oneLimit + "clients:\n  tokens:\n    *SECRET : b\n", 6, "alias"},
		{oneLimit + "clients:\n  tokens:\n    sha256:SECRET: b\n", 6, "64 hex"},
		{oneLimit + "clients:\n  tokens:\n    Bearer SECRET: b\n", 6, "without"},
		{oneLimit + "clients:\n  token_header: Bearer SECRET\n", 5, "name of a header"},
		{oneLimit + "    by: token\n    overrides:\n      SECRET: 5\n", 6, "no window"},
		{oneLimit + "    overrides: {a: 1/s}\n    SECRET: 1/s\n", 5, "unknown key"},
		{oneLimit + "    overrides: {SECRET: 1/s}\nclients: {tokens: {SECRET: {client: acme}}}\n", 4, `"acme"`},
	}
}

func TestRefusals(t *testing.T) {
	for _, r := range refusals() {
		_, err := Parse([]byte(r.text))
		e, ok := errors.AsType[*Error](err)
		if !ok || e.Line != r.line || !strings.Contains(e.Cause, r.cause) || strings.Contains(e.Error(), "SECRET") {
			t.Errorf("%q: got %v; want line %d, %q and no token", r.text, err, r.line, r.cause)
		}
	}
}

func TestOversize(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 100; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for _, text := range []string{bomb, oneLimit + strings.Repeat("#", MaxSize)} {
		path := filepath.Join(t.TempDir(), "big.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "4 MiB") || !strings.Contains(err.Error(), "big.yaml") {
			t.Errorf("got %v; want the file and the cap", err)
		}
	}
}

func TestOversizeOnceHashed(t *testing.T) {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\nclients:\n  tokens:\n    t: &a {client: &n %s, plan: *n}\n", oneLimit, strings.Repeat("x", maxName))
	for i := range 7000 {
		fmt.Fprintf(&text, "    t%d: *a\n", i)
	}
	p, err := Parse([]byte(text.String()))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := p.Marshal(); !outgrewMaxSize(err) {
		t.Errorf("got %v; want the cap", err)
	}
}

func outgrewMaxSize(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && strings.Contains(e.Cause, onceWritten)
}

func FuzzParse(f *testing.F) {
	f.Add(readFile(f, "testdata/policies/full.yaml"))
	f.Add(readFile(f, "testdata/policies/tenants.yaml"))
	f.Add("call_site_limits: true")
	f.Add(readFile(f, "testdata/policies/simple.yaml"))
	f.Add(`limits: [{name: "null", concurrency: 0, plans: {"<<": unlimited, "1": 0, "a\u2028b": 1}}]`)
	f.Add(`limits: [{name: ' "a\ ', by: "header:x", rate: 1/s, algorithm: leaky-bucket, queue: 0, max_delay: 1.5us, overrides: {k: 2/s}}]`)
	for _, r := range refusals() {
		f.Add(r.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse([]byte(text))
		if err != nil {
			if _, ok := errors.AsType[*Error](err); !ok {
				t.Fatalf("%v is not an *Error", err)
			}
			return
		}
		written, err := p.Marshal()
		if outgrewMaxSize(err) {
			return
		} else if err != nil {
			t.Fatalf("Parse took what Marshal refuses: %v", err)
		}
		if again := mustMarshal(t, string(written)); !bytes.Equal(again, written) {
			t.Fatalf("%s\nbecame\n%s", written, again)
		}
	})
}

// Nodes tell policies apart by a digest of this text, so it never changes for a policy that uses no newer key.
func TestMarshalIsStable(t *testing.T) {
	if got, want := string(mustMarshal(t, readFile(t, "testdata/policies/full.yaml"))), readFile(t, "testdata/policies/full.marshalled.yaml"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// The library's own walk over a policy would write each of these in another way.
func TestMarshalKeepsItsOrderAndQuotes(t *testing.T) {
	const text = "limits:\n  - name: off\n    by: client\n    rate: 1/s\n    plans:\n      \"<<\": 2/s\n      p10: 2/s\n      p9: 2/s\n      \"é\": 2/s\n"
	if got := mustMarshal(t, text); string(got) != text {
		t.Errorf("got\n%s", got)
	}
}

func TestTooManyEntriesAreRefusedUnread(t *testing.T) {
	for before, entry := range map[string]string{
		"limits: [": "a,", "limits: {": "a,", "limits:\n": "-\n", "": "a:\n", "a: ": "[", "\n": "?\n", oneLimit: "#\n", "---\n": "---\n",
	} {
		data := []byte(before + strings.Repeat(entry, maxEntries+1))
		if n := testing.AllocsPerRun(1, func() {
			if _, err := Parse(data); err == nil || err.Error() != tooManyEntries {
				t.Errorf("%q: got %v", entry, err)
			}
		}); n > 10 {
			t.Errorf("%q: %v allocations", entry, n)
		}
	}
}

// BenchmarkRefuse shows the cost of the densest policies that are read to their end.
func BenchmarkRefuse(b *testing.B) {
	for name, c := range map[string]struct{ before, entry, after string }{
		"clients":   {"exempt: {clients: [", "c%x,", `" c"]}`},
		"overrides": {"    overrides: {", "c%x: 1/s,", "zz: {burst: 1}}"},
		"keys":      {"    plans: {", "p%x,", "}"},
	} {
		data := []byte(oneLimit + c.before)
		for i := range maxEntries/(1+strings.Count(c.entry, ":")) - 20 {
			data = fmt.Appendf(data, c.entry, i)
		}
		data = append(data, c.after...)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Parse(data); err == nil || err.Error() == tooManyEntries {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestCanonicalRefusesInCode(t *testing.T) {
	for cause, l := range map[string]Limit{
		"no rate":           {},
		"an amount or":      {Rate: PerMinute(-1)},
		"from 1ms":          {Rate: Per(1, 0), Algorithm: bucket.LeakyBucket},
		"concurrency can":   {Concurrency: -1},
		"unknown algorithm": {Rate: PerMinute(1), Algorithm: 9},
		"unknown priority":  {Rate: PerMinute(1), Priority: 9},
		"unknown partition": {Rate: PerMinute(1), OnPartition: 9},
		"number of slots":   {Rate: Unlimited(), Algorithm: bucket.Concurrency},
	} {
		l.Name = "a"
		if _, err := (&Policy{Limits: []Limit{l}}).Canonical(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
