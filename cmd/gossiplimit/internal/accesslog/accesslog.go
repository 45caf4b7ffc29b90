// Package accesslog reads an access log into requests in time order.
//
// A line loses the prefixes of containers and syslog, is cut into a record of
// fields by the format that it has, and becomes an entry by rules that all formats
// share. A client is never guessed: a line without a sound one is skipped.
//
// A token is reduced to its digest as it is read, a query keeps only what the policy
// counts by, and no error quotes a line, since any of them may hold a secret.
package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

const namedSkips = 5

// Entry is one request. What the log does not say is zero. Entries share
// their strings and digests.
type Entry struct {
	Line        int       // from 1
	Time        time.Time // when the request began, in UTC
	Client      string    // address or host name, without a port; empty only beside a token
	TokenDigest *policy.TokenDigest
	Method      string
	Host        string // without a port
	Path        string // not decoded, without the query
	Query       string // only the parameters that the policy counts by
	Plan        string
	Status      int // only if the policy has a use for it
	Duration    time.Duration
}

// Skip is a line that could not be read.
type Skip struct {
	Line  int    `json:"line"`
	Cause string `json:"cause"`
}

// String gives the line's number and the cause.
func (s Skip) String() string { return fmt.Sprintf("line %d: %s", s.Line, s.Cause) }

// Format is a format that a log has lines in.
type Format struct {
	Name     string `json:"name"`
	Requests int    `json:"requests"`
	// StampsEnd says that times marked the end of a request, so its duration was taken off.
	StampsEnd bool `json:"stamps_end"`
}

// Log is what Read found. Blank lines and headers are neither entries nor skipped.
type Log struct {
	Entries    []Entry // by time, with file order breaking ties
	Skipped    int
	FirstSkips []Skip // at most five

	Formats  []Format // in the order met
	Prefixes []string // the kinds that were taken off lines
	Missing  []string // the fields that no entry has, named as their flags are
	// UnitAssumed says that some durations were read as seconds for want of a unit.
	UnitAssumed bool
	// Untrusted counts requests with a forwarded address from a peer that the policy does
	// not trust, and Unforwarded those with none from a peer that it does. The peer is their client.
	Untrusted, Unforwarded int
	// FirstOfList counts requests whose client is the first of a list, for want of trusted proxies.
	FirstOfList int
	Untimed     int // requests with no duration
}

// Read reads r to its end. It fails if r does, or if no line is readable.
func Read(r io.Reader, opts Options) (*Log, error) {
	in, err := openLines(r)
	if err != nil {
		return nil, err
	}
	log := new(Log)
	p := newParser(opts, log)
	limit := cmp.Or(opts.maxRequests, defaultMaxRequests)
	for in.next() {
		e, err := Entry{}, errTooLong
		if !in.tooLong {
			e, err = p.parse(in.text())
		}
		if errors.Is(err, errNoRequest) {
			continue
		}
		if err != nil {
			log.skip(in.number, err)
			continue
		}
		if uint(len(log.Entries)) == limit {
			return nil, fmt.Errorf("the log has more than %d requests; split it, or raise -max-requests if memory allows", limit)
		}
		e.Line = in.number
		log.Entries = append(log.Entries, e)
	}
	if err := in.err(); err != nil {
		return nil, err
	}
	for range p.unwrapper.pieces {
		log.skip(in.number, errUnfinished)
	}
	if len(log.Entries) == 0 {
		return nil, log.unreadable()
	}
	if err := p.names.checkChosenFields(); err != nil {
		return nil, err
	}
	log.Prefixes = p.unwrapper.seen
	log.Missing = p.missing()
	slices.SortFunc(log.Entries, func(a, b Entry) int { return cmp.Or(a.Time.Compare(b.Time), a.Line-b.Line) })
	return log, nil
}

func (l *Log) skip(line int, cause error) {
	l.Skipped++
	if l.Skipped <= namedSkips {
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
		if s.Cause == errUnknown.Error() {
			continue
		}
		votes[s.Cause]++
		if votes[s.Cause] > votes[likely.Cause] {
			likely = s
		}
	}
	return fmt.Errorf("no readable line among %d; %v", l.Skipped, likely)
}
