package accesslog

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// dockerPiece is the length at which Docker splits a line.
	dockerPiece = 16 << 10
	// maxPrefixes bounds the work on one line. Real lines have up to three.
	maxPrefixes = 4
	// syslogReach is how far into a line a syslog header may end.
	syslogReach = 200
)

var (
	errUnfinished = errors.New("the first part of a split line, whose rest is missing")

	// syslogHeader matches RFC 5424, RFC 3164, and the latter with an RFC 3339 time.
	syslogHeader = regexp.MustCompile(`^(?:<\d+>1 (?:\S+ ){5}- |(?:<\d+>)?(?:[A-Z][a-z]{2} +\d+ [\d:.]+|\d{4}-\S+) (?:\S+ )?[\w./@-]+(?:\[\d+\])?: )`)
)

// unwrapper takes off what a container runtime, its tools or syslog put around a server's line.
type unwrapper struct {
	seen []string // the kinds of prefix, in the order met
	// pieces has the start of a line that the runtime split, for each of the two streams.
	pieces map[bool][]byte
}

// unwrap returns the server's line, which is empty if it is blank or its rest is yet to come.
func (u *unwrapper) unwrap(line string) (string, error) {
	for range maxPrefixes {
		kind, rest := u.cutPrefix(skipBlanks(line))
		if kind == "" {
			break
		}
		if !slices.Contains(u.seen, kind) {
			u.seen = append(u.seen, kind)
		}
		line = rest
	}
	if len(line) > maxLine {
		return "", errTooLong
	}
	return strings.TrimSpace(line), nil
}

func (u *unwrapper) cutPrefix(line string) (kind string, rest string) {
	if strings.HasPrefix(line, "{") {
		return u.cutDocker(line)
	}
	if opensAsCLF(line) {
		return "", ""
	}
	first, afterFirst := cutWord(line)
	second, afterSecond := cutWord(afterFirst)
	switch {
	case strings.HasPrefix(first, "[pod/"):
		return "kubectl", afterFirst
	case strings.HasPrefix(second, "|"):
		// Compose's colour ends on either side of the space after the bar.
		return "Compose", strings.TrimPrefix(skipBlanks(afterSecond), "\x1b[0m")
	case hasClock(first) && (second == "stdout" || second == "stderr"):
		tags, text := cutWord(afterSecond)
		return "CRI", u.join(second, strings.TrimPrefix(text, " "), strings.HasPrefix(tags, "P"))
	}
	head := line[:min(len(line), syslogReach)]
	if strings.HasPrefix(head, "<") || strings.Contains(head, ": ") {
		if header := syslogHeader.FindString(head); header != "" {
			return "syslog", line[len(header):]
		}
	}
	// A Classic ELB's line opens with a time of its own.
	if hasClock(first) && first[4] == '-' && !classicELB.read(&record{}, line) {
		return "timestamp", afterFirst
	}
	return "", ""
}

func (u *unwrapper) cutDocker(line string) (kind string, rest string) {
	if !strings.Contains(line, `"log"`) {
		return "", ""
	}
	line = strings.TrimRight(line, ", \t")
	if !json.Valid([]byte(line)) {
		return "", ""
	}
	object := gjson.Parse(line)
	log, stream := object.Get("log"), object.Get("stream")
	if log.Type != gjson.String || stream.Type != gjson.String {
		return "", ""
	}
	text := log.Str
	return "Docker JSON", u.join(stream.Str, text, len(text) >= dockerPiece && !strings.HasSuffix(text, "\n"))
}

// join returns a whole line, or nothing if more of it is to come.
func (u *unwrapper) join(stream string, text string, more bool) string {
	stderr := stream == "stderr"
	start := u.pieces[stderr]
	if start == nil && !more {
		return text
	}
	if len(start) <= maxLine {
		start = append(start, text...)
	}
	if more {
		u.pieces[stderr] = start
		return ""
	}
	delete(u.pieces, stderr)
	return string(start)
}
