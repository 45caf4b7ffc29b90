// Package accesslog reads an access log into requests in time order.
//
// It reads the common and combined formats and JSON Lines, plain or gzipped.
// A token is reduced to its digest as it is read, a query is dropped, and no
// error quotes a line, since any of them may hold a secret.
package accesslog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	namedSkips    = 5
	progressEvery = 8192 // lines
	// blockSize entries are gathered at a time, because regrowing one slice
	// would copy a large log several times over.
	blockSize = 4096
)

// Entry is one request. What the log does not say is zero. Entries share
// their strings and digests.
type Entry struct {
	Line        int       // from 1
	Time        time.Time // in UTC
	Client      string    // address or host name, without a port; empty only beside a token
	TokenDigest *policy.TokenDigest
	Method      string
	Host        string // without a port
	Path        string // not decoded, without the query
	Plan        string
	Duration    time.Duration
}

// Skip is a line that could not be read.
type Skip struct {
	Line  int
	Cause string
}

// String gives the line's number and the cause.
func (s Skip) String() string { return fmt.Sprintf("line %d: %s", s.Line, s.Cause) }

// Log is what Read found. Blank lines are neither entries nor skipped.
type Log struct {
	Entries    []Entry // by time, with file order breaking ties
	Skipped    int
	FirstSkips []Skip // at most five
}

// Read reads r to its end. It fails if r does, or if no line is readable.
func Read(r io.Reader, opts Options) (*Log, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	in, err := openLines(r)
	if err != nil {
		return nil, err
	}
	report := func() {
		if opts.Progress != nil {
			opts.Progress(Progress{Bytes: in.raw.n, Lines: in.number})
		}
	}
	var (
		log     Log
		entries blocks
		p       = newParser(opts)
		limit   = cmp.Or(opts.MaxRequests, defaultMaxRequests)
	)
	for in.next() {
		if in.number%progressEvery == 0 {
			report()
		}
		e, err := Entry{}, errTooLong
		if !in.tooLong {
			line := in.text()
			if len(line) == 0 {
				continue
			}
			e, err = p.parse(line)
		}
		if err != nil {
			log.skip(in.number, err)
			continue
		}
		if entries.len == limit {
			return nil, fmt.Errorf("the log has more than %d requests; split it, or raise -max-requests if memory allows", limit)
		}
		e.Line = in.number
		entries.add(&e)
	}
	if err := in.err(); err != nil {
		return nil, err
	}
	report()
	if entries.len == 0 {
		return nil, log.unreadable()
	}
	if err := p.json.checkChosenFields(); err != nil {
		return nil, err
	}
	log.Entries = entries.sorted()
	return &log, nil
}

func (l *Log) skip(line int, cause error) {
	if l.Skipped++; l.Skipped <= namedSkips {
		l.FirstSkips = append(l.FirstSkips, Skip{Line: line, Cause: cause.Error()})
	}
}

func (l *Log) unreadable() error {
	if l.Skipped == 0 {
		return errors.New("the log is empty")
	}
	// A log may open with lines of another kind, so the likely cause is the
	// commonest, leaving aside the one that any text at all would get.
	likely, votes := l.FirstSkips[0], map[string]int{}
	for _, s := range l.FirstSkips {
		if s.Cause == errNotCLF.Error() {
			continue
		}
		if votes[s.Cause]++; votes[s.Cause] > votes[likely.Cause] {
			likely = s
		}
	}
	return fmt.Errorf("no readable line among %d; %v", l.Skipped, likely)
}

var (
	errTooLong = errors.New("longer than 1 MiB")
	errBinary  = errors.New("binary data; a log must be gzip or text, in UTF-8 or in UTF-16 with a byte-order mark")
	errArray   = errors.New("a JSON array; write one object a line, as jq -c '.[]' does")
	errFuture  = errors.New("dated 2100 or later")
	errIsJSON  = errors.New("JSON, but -format is clf")
)

// parser turns lines into entries.
type parser struct {
	format string
	values values
	json   *jsonFields
}

func newParser(opts Options) *parser {
	return &parser{format: opts.Format, values: newValues(), json: newJSONFields(opts)}
}

func (p *parser) parse(line []byte) (e Entry, err error) {
	switch object := line[0] == '{'; {
	case object && p.format == formatCLF:
		return e, errIsJSON
	case object || p.format == formatJSON:
		// Lines copied out of an array keep their commas.
		e, err = p.parseJSON(bytes.TrimSuffix(line, []byte(",")))
	default:
		e, err = p.parseCLF(line)
	}
	switch {
	case err == nil && e.Time.Year() >= 2100:
		err = errFuture // a limiter's clock ends soon after
	case err == nil:
	case bytes.IndexByte(line, 0) >= 0:
		err = errBinary
	case string(line) == "[" || bytes.HasPrefix(line, []byte("[{")):
		err = errArray
	}
	return e, err
}

// blocks holds entries in file order.
type blocks struct {
	all []*[blockSize]Entry
	len int
}

func (b *blocks) at(i int) *Entry { return &b.all[i/blockSize][i%blockSize] }

func (b *blocks) add(e *Entry) {
	if b.len%blockSize == 0 {
		b.all = append(b.all, new([blockSize]Entry))
	}
	*b.at(b.len) = *e
	b.len++
}

// sorted orders small keys, so that each entry moves once.
func (b *blocks) sorted() []Entry {
	type key struct {
		nanos int64
		index int
	}
	keys := make([]key, b.len)
	for i := range keys {
		keys[i] = key{b.at(i).Time.UnixNano(), i}
	}
	slices.SortFunc(keys, func(x, y key) int {
		if x.nanos != y.nanos {
			return cmp.Compare(x.nanos, y.nanos)
		}
		return x.index - y.index
	})
	entries := make([]Entry, b.len)
	for i, k := range keys {
		entries[i] = *b.at(k.index)
	}
	return entries
}
