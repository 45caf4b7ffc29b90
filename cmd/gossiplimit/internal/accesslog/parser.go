package accesslog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

var (
	errUnknown = errors.New("not in a log format that replay knows")
	errBinary  = errors.New("binary data; a log must be gzip or text, in UTF-8 or in UTF-16 with a byte-order mark")
	errArray   = errors.New("a JSON array; write one object a line, as jq -c '.[]' does")
	errIsJSON  = errors.New("JSON, but -format is clf")

	// errNoRequest is for a line that is in order and holds no request, such as a blank one.
	errNoRequest = errors.New("no request")
)

// parser turns lines into entries, and keeps account of what it has read.
type parser struct {
	opts      Options
	unwrapper unwrapper
	names     *names
	columns   []string // of a CloudFront log
	values    values
	clients   clients
	rec       record

	log   *Log             // all but its entries
	found [fieldCount]bool // in any entry so far
}

func newParser(opts Options, log *Log) *parser {
	p := &parser{
		opts: opts, log: log, unwrapper: unwrapper{pieces: map[bool][]byte{}}, names: newNames(opts),
		columns: strings.Fields(cloudFrontColumns), values: newValues(opts.Policy),
	}
	p.clients = clients{policy: opts.Policy, chosen: opts.chosen[fieldClient] != "", values: &p.values, log: log}
	return p
}

func (p *parser) parse(line string) (Entry, error) {
	line, err := p.unwrapper.unwrap(line)
	if err != nil {
		return Entry{}, err
	}
	if line == "" || p.directive(line) {
		return Entry{}, errNoRequest
	}
	r, err := p.cut(line)
	if err != nil {
		return Entry{}, explain(err, line)
	}
	e, err := p.entry(r)
	if err != nil {
		return e, explain(err, line)
	}
	p.count(r, &e)
	return e, nil
}

// cut finds the line's format, and its fields.
func (p *parser) cut(line string) (*record, error) {
	switch object := line[0] == '{'; {
	case object && p.opts.format == formatCLF:
		return nil, errIsJSON
	case object || p.opts.format == formatJSON:
		return p.names.readJSON(line)
	case p.opts.format == formatCLF || opensAsCLF(line):
	case p.isCloudFront(line):
		return p.readCloudFront(line)
	default:
		for _, l := range layouts {
			if l.read(&p.rec, line) {
				return &p.rec, nil
			}
		}
	}
	return &p.rec, readCLF(&p.rec, line)
}

// explain gives a better cause or a remedy where the line shows one.
func explain(err error, line string) error {
	switch object := line[0] == '{'; {
	case strings.IndexByte(line, 0) >= 0:
		return errBinary
	case line == "[" || strings.HasPrefix(line, "[{"):
		return errArray
	case object && errors.Is(err, errNoPeer):
		return errJSONClient
	case object && errors.Is(err, errClient):
		return fmt.Errorf("%w; check -client-field, and give any other kind of name with -token-field", err)
	case object && errors.Is(err, errTime):
		return fmt.Errorf("%w; check -time-field", err)
	}
	return err
}

func (p *parser) count(r *record, e *Entry) {
	i := slices.IndexFunc(p.log.Formats, func(f Format) bool { return f.Name == r.format })
	if i < 0 {
		i = len(p.log.Formats)
		p.log.Formats = append(p.log.Formats, Format{Name: r.format})
	}
	p.log.Formats[i].Requests++
	p.log.Formats[i].StampsEnd = p.log.Formats[i].StampsEnd || r.stampsEnd && r.timed
	p.log.UnitAssumed = p.log.UnitAssumed || r.unitAssumed
	if !r.timed {
		p.log.Untimed++
	}
	for f, has := range [...]bool{
		fieldTime: true, fieldClient: e.Client != "", fieldForwarded: r.text[fieldForwarded] != "", fieldToken: e.TokenDigest != nil,
		fieldMethod: e.Method != "", fieldHost: e.Host != "", fieldPath: e.Path != "", fieldPlan: e.Plan != "", fieldDuration: r.timed,
		fieldStatus: e.Status != 0 || !p.opts.Policy.WatchesStatus,
	} {
		if has {
			p.found[f] = true
		}
	}
}

// missing names the fields that no entry has had.
func (p *parser) missing() (names []string) {
	for f, spec := range fields {
		if spec.name != "" && !p.found[f] {
			names = append(names, spec.name)
		}
	}
	return names
}
