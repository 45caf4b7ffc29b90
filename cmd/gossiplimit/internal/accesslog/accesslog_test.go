package accesslog

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const (
	root = "../../../../"
	good = `192.0.2.1 - - [01/Mar/2025:12:00:00 +0000] "GET / HTTP/1.1" 200 5` + "\n"
)

func sample(tb testing.TB, name string) string {
	tb.Helper()
	data, err := fs.ReadFile(os.DirFS(root+"testdata/logs"), name)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func gzipped(tb testing.TB, text string) string {
	tb.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write([]byte(text))
	if err = errors.Join(err, w.Close()); err != nil {
		tb.Fatal(err)
	}
	return out.String()
}

func lineNumbers(log *Log) (numbers []int) {
	for _, e := range log.Entries {
		numbers = append(numbers, e.Line)
	}
	return numbers
}

func inOrder(entries []Entry) bool {
	return slices.IsSortedFunc(entries, func(a, b Entry) int {
		if c := a.Time.Compare(b.Time); c != 0 {
			return c
		}
		return a.Line - b.Line
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := sample(t, "combined.log")
	want := mustRead(t, clean, Options{})
	if got := lineNumbers(want); !slices.Equal(got, []int{2, 1, 3}) {
		t.Fatalf("lines in order %v, want 2 1 3", got)
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\uFEFF" + clean,
		"joined with BOMs": strings.ReplaceAll(clean, "\n", "\n\uFEFF"),
		"UTF-16":           utf16,
		"no last newline":  strings.TrimSpace(clean),
		"blank lines":      clean + "\n \t\n",
		"gzip":             gzipped(t, clean),
		"joined gzips":     gzipped(t, clean[:50]) + gzipped(t, clean[50:]),
		"gzip of UTF-16":   gzipped(t, utf16),
	} {
		got, err := Read(iotest.OneByteReader(strings.NewReader(text)), withPolicy(t, Options{}))
		if err != nil || !reflect.DeepEqual(got, want) || !reflect.DeepEqual(mustRead(t, text, Options{}), want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestUnreadableLinesAreCountedAndNamed(t *testing.T) {
	longest := strings.TrimSpace(good) + strings.Repeat(" ", maxLine-len(good)+1)
	log := mustRead(t, good+"\nsecret\n"+longest+" \n"+longest+"\n"+good[:50]+"\n"+
		`{"token":"secret"}`+"\n\x1b"+good+"secret\n"+good+strings.Repeat("x", 2*maxLine+2), Options{})
	want := []Skip{{3, errUnknown.Error()}, {4, errTooLong.Error()}, {6, errCutOff.Error()}, {7, errNoTime.Error()}, {8, errClient.Error()}}
	if got := lineNumbers(log); !slices.Equal(got, []int{1, 5, 10}) || log.Skipped != 7 || !slices.Equal(log.FirstSkips, want) {
		t.Errorf("read lines %v and skipped %d: %v", got, log.Skipped, log.FirstSkips)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	const object = `{"time":1740830400,"ip":"192.0.2.1"}`
	zipped := gzipped(t, strings.Repeat(good, 100))
	for _, tc := range []struct {
		text string
		opts Options
		want string
	}{
		{"", Options{}, "empty"},
		{"\n \n", Options{}, "empty"},
		{"secret\n", Options{}, "line 1: not in a log format"},
		{"PK\x03\x04\x00secret", Options{}, "binary"},
		{"[" + object + "]", Options{}, "JSON array"},
		{"[\n{\n\"a\": 1,\n\"b\": 2\n}\n]", Options{}, "JSON array"},
		{",", Options{format: formatJSON}, "one object a line"},
		{"{\n\"a\": 1\n}", Options{format: formatJSON}, "one object a line"},
		{`{"a":` + strings.Repeat("[", 500_000), Options{}, "one object a line"},
		{`{"when":1,"token":"secret"}`, Options{}, "-time-field"},
		{`{"time":"secret"}`, Options{}, "RFC 3339"},
		{"starting\n" + strings.Repeat(`{"time":1}`+"\n", 2), Options{}, "-client-field"},
		{object, Options{chosen: [fieldCount]string{fieldToken: "tokn"}}, `-token-field: no JSON line has a field "tokn"`},
		{object, Options{format: formatCLF}, "-format is clf"},
		{`{"time":1,"client":"secret@example.com"}`, Options{}, "-token-field"},
		{good + good, Options{maxRequests: 1}, "-max-requests"},
		{zipped[:5], Options{}, "truncated"},
		{zipped[:len(zipped)/2], Options{}, "truncated"},
		{zipped[:len(zipped)-1], Options{}, "truncated"},
	} {
		_, err := Read(strings.NewReader(tc.text), withPolicy(t, tc.opts))
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40q: error %v, want one with %q", tc.text, err, tc.want)
		}
	}
}

func TestRealTraces(t *testing.T) {
	for name, want := range map[string]struct{ requests, clients int }{
		"nasa-1995.log":   {9999, 936},
		"apache-2015.log": {10000, 1753},
	} {
		t.Run(name, func(t *testing.T) {
			data, err := fs.ReadFile(os.DirFS(root+"../shared/traces"), name)
			if err != nil {
				t.Skipf("the trace is not beside this checkout: %v", err)
			}
			log := mustRead(t, string(data), Options{})
			clients := map[string]bool{}
			for _, e := range log.Entries {
				clients[e.Client] = true
				if e.Method == "" || e.Path == "" {
					t.Errorf("line %d has no method or path", e.Line)
				}
			}
			if len(log.Entries) != want.requests || len(clients) != want.clients || log.Skipped != 0 || !inOrder(log.Entries) {
				t.Errorf("%d requests of %d clients, skipping %v; want %+v, in order", len(log.Entries), len(clients), log.FirstSkips, want)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	for line := range strings.Lines(sample(f, "combined.log") + sample(f, "servers.jsonl")) {
		f.Add(line)
	}
	f.Add(gzipped(f, good))
	rng := rand.New(rand.NewPCG(1, 0))
	for i, s := range spellings {
		f.Add(wrappers[i%len(wrappers)].wrap(rng, randomRequest(rng).write(s.template)))
	}
	opts := Options{Policy: compile(f, "trusted_proxies: [10.0.0.0/8]")}
	f.Fuzz(func(t *testing.T, text string) {
		log, err := Read(strings.NewReader(text), opts)
		if err != nil {
			return
		}
		if len(log.Entries) == 0 || !inOrder(log.Entries) || len(log.FirstSkips) != min(log.Skipped, namedSkips) {
			t.Fatalf("inconsistent log %+v", log)
		}
		for _, e := range log.Entries {
			if e.Client == "" && e.TokenDigest == nil || strings.Contains(e.Path, "?") || !isText(e.Client) || e.Duration < 0 {
				t.Fatalf("bad entry %+v", e)
			}
		}
	})
}

// BenchmarkMillionLines reads combined lines that are up to 10 s out of order,
// from 50,000 clients on 10,000 paths.
func BenchmarkMillionLines(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for i := range 1_000_000 {
		at, client := noon().Add(time.Duration(i/100+rng.IntN(10))*time.Second), rng.IntN(50_000)
		text = fmt.Appendf(text, `10.0.%d.%d - - [%s] "GET /v1/items/%d?page=2 HTTP/1.1" 200 512 "-" "Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0" 0.012`+"\n",
			client/256, client%256, at.Format("02/Jan/2006:15:04:05 -0700"), rng.IntN(10_000))
	}
	opts := withPolicy(b, Options{})
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		if log, err := Read(bytes.NewReader(text), opts); err != nil || log.Skipped != 0 {
			b.Fatal(log, err)
		}
	}
}
