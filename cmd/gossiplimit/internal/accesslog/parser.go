package accesslog

import (
	"bytes"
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

	formats     []Format
	found       [fieldCount]bool
	unitAssumed bool
	untimed     int
}

func newParser(opts Options) *parser {
	p := &parser{
		opts: opts, unwrapper: unwrapper{pieces: map[bool][]byte{}}, names: newNames(opts),
		columns: strings.Fields(cloudFrontColumns), values: newValues(opts.Policy),
	}
	p.clients = clients{
		policy: opts.Policy, trustsSome: len(opts.Policy.TrustedProxies()) > 0, chosen: opts.ClientField != "",
		values: &p.values, forwarded: map[string]string{},
	}
	return p
}

func (p *parser) parse(line []byte) (Entry, error) {
	line, err := p.unwrapper.unwrap(line)
	if err != nil {
		return Entry{}, err
	}
	if len(line) == 0 || p.directive(line) {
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
func (p *parser) cut(line []byte) (*record, error) {
	switch object := line[0] == '{'; {
	case object && p.opts.Format == formatCLF:
		return nil, errIsJSON
	case object || p.opts.Format == formatJSON:
		return p.names.readJSON(line)
	case p.opts.Format == formatCLF || opensAsCLF(line):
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
func explain(err error, line []byte) error {
	switch object := line[0] == '{'; {
	case bytes.IndexByte(line, 0) >= 0:
		return errBinary
	case string(line) == "[" || bytes.HasPrefix(line, []byte("[{")):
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
	i := slices.IndexFunc(p.formats, func(f Format) bool { return f.Name == r.format })
	if i < 0 {
		i, p.formats = len(p.formats), append(p.formats, Format{Name: r.format})
	}
	p.formats[i].Requests++
	p.formats[i].StampsEnd = p.formats[i].StampsEnd || r.stampsEnd && r.timed
	p.unitAssumed = p.unitAssumed || r.unitAssumed
	if !r.timed {
		p.untimed++
	}
	for f, has := range [...]bool{
		fieldTime: true, fieldClient: e.Client != "", fieldForwarded: len(r.text[fieldForwarded]) > 0, fieldToken: e.TokenDigest != nil,
		fieldMethod: e.Method != "", fieldHost: e.Host != "", fieldPath: e.Path != "", fieldPlan: e.Plan != "", fieldDuration: r.timed,
		fieldStatus: e.Status != 0 || !p.values.wantsStatus,
	} {
		if has {
			p.found[f] = true
		}
	}
}

// summarize fills in what the log's lines had in common.
func (p *parser) summarize(log *Log) {
	log.Formats, log.Prefixes, log.UnitAssumed = p.formats, p.unwrapper.seen, p.unitAssumed
	log.Untrusted, log.Unforwarded, log.FirstOfList = p.clients.untrusted, p.clients.unforwarded, p.clients.firstOfList
	log.Untimed = p.untimed
	for f, spec := range p.names.specs {
		if spec.name != "" && !p.found[f] {
			log.Missing = append(log.Missing, spec.name)
		}
	}
}
