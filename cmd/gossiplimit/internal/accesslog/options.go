package accesslog

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
)

const defaultMaxRequests = 20_000_000

// Options says how to read a log. Only Policy is required. The rest is set by flags, and
// is told by each line where it is zero.
type Options struct {
	// Policy says which proxies are trusted, and how a token is read.
	Policy *compiled.Policy

	format string
	// chosen has the name of each JSON field, with dots between nested keys.
	chosen [fieldCount]string
	// durationUnit is that of a JSON duration that is a bare number. It is a key of units.
	durationUnit string
	timeMarks    string
	maxRequests  uint
}

// The words of -format, and of -time-marks, which says when in a request its line's time was taken.
const (
	formatAuto = "auto"
	formatCLF  = "clf"
	formatJSON = "json"

	marksStart = "start"
	marksEnd   = "end"
)

var units = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}

// RegisterFlags defines a flag for each option but Policy.
func (o *Options) RegisterFlags(fs *flag.FlagSet) {
	fs.Func("format", "log `format`: auto (any, told by each line; the default), clf (only common or combined) or json (only JSON Lines)",
		oneOf(&o.format, formatAuto, formatCLF, formatJSON))
	fs.Func("duration-unit", "`unit` of a JSON duration: s, ms, us or ns (default: by the field's name and the server)",
		oneOf(&o.durationUnit, "s", "ms", "us", "ns"))
	fs.Func("time-marks", "the `moment` of a request that its time marks: start or end (default: by the format)",
		oneOf(&o.timeMarks, marksStart, marksEnd))
	fs.UintVar(&o.maxRequests, "max-requests", defaultMaxRequests, "refuse a log with more requests than this, since all are held in memory")
	for f, spec := range fields {
		if spec.name != "" {
			fs.StringVar(&o.chosen[f], spec.name+"-field", "", "JSON `field` with "+spec.holds+"; a.b for a nested one (default: the usual names)")
		}
	}
}

// oneOf sets a flag that takes one of a few words.
func oneOf(value *string, words ...string) func(string) error {
	return func(word string) error {
		if word != "" && !slices.Contains(words, word) {
			last := len(words) - 1
			return errors.New("use " + strings.Join(words[:last], ", ") + " or " + words[last])
		}
		*value = word
		return nil
	}
}
