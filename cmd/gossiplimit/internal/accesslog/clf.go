package accesslog

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
)

var errCutOff = errors.New("cut off inside the request")

// opensAsCLF reports whether the second word is the "-" that stands for an ident.
// It spares the commonest lines the tests for every other kind.
func opensAsCLF(line string) bool {
	space := strings.IndexByte(line, ' ')
	return space > 0 && strings.HasPrefix(line[space:], " - ") && !strings.Contains(line[:space], "\t")
}

// readCLF reads `[vhost] client ident user [time] "request" ...`. All that
// follows the request is optional.
func readCLF(r *record, line string) error {
	*r = record{format: "common or combined"}
	head, rest, ok := strings.Cut(line, `] "`)
	open := strings.LastIndexByte(head, '[')
	if !ok || open < 0 {
		return errUnknown
	}
	stamp := head[open+1:]
	origin, forwarded := cutForwarded(head[:open])
	vhost, client, sure := splitOrigin(origin)
	// Any word looks like a host name, so one in a doubtful place needs more to show for it.
	if !sure && !opensWithAddress(client) && (!strings.Contains(client, ".") || !strings.Contains(stamp, "/")) {
		return errUnknown
	}
	request, tail, ok := cutQuoted(rest)
	if !ok {
		return errCutOff
	}
	r.text[fieldTime] = stamp
	r.text[fieldHost] = vhost
	r.text[fieldClient] = client
	r.text[fieldPath] = percentEscapes(request)
	readTail(r, tail)
	r.text[fieldForwarded] = cmp.Or(r.text[fieldForwarded], forwarded)
	return nil
}

var (
	// enclosed matches a column in quotes, brackets or parentheses.
	enclosed = regexp.MustCompile(`(?:^|\s)["(\[]([^"()\[\]]*)[")\]]\s`)
	// beforePeer matches a bare list, or one word, and the peer that follows it.
	beforePeer = regexp.MustCompile(`^((?:\S+,\s+)*\S*[^\s,])\s+(\S*[^\s,])\s+-\s`)
)

// cutForwarded takes an X-Forwarded-For that stands beside the peer out of the words
// before the time. One that stands in the peer's place only loses its quotes.
func cutForwarded(head string) (origin, forwarded string) {
	first, rest := cutWord(head)
	if strings.HasPrefix(rest, " - ") && !strings.ContainsAny(head, `"([`) {
		return head, "" // the usual line
	}
	for _, at := range enclosed.FindAllStringSubmatchIndex(head, -1) {
		list := head[at[2]:at[3]]
		if list != "-" && !endsWithAddress(list) {
			continue
		}
		before, after := head[:at[0]]+" ", head[at[1]:]
		peerFollows := opensAsCLF(after) && after[0] != '-'
		if peerFollows || slices.ContainsFunc(strings.Fields(before+after), opensWithAddress) {
			return before + after, unlessDash(list)
		}
		return before + list + " " + after, ""
	}
	// An address with a port is a virtual host's.
	if m := beforePeer.FindStringSubmatch(head); m != nil && withoutPort(first) == first && endsWithAddress(m[1]) && opensWithAddress(m[2]) {
		return head[len(m[1]):], m[1]
	}
	return head, ""
}

// endsWithAddress looks at the end of a list, since a client may write anything at its start.
func endsWithAddress(list string) bool {
	_, last := cutLast(list)
	return opensWithAddress(last)
}

func opensWithAddress(list string) bool {
	first, _, _ := strings.Cut(list, ",")
	return isAddress(withoutPort(first))
}

// splitOrigin picks the virtual host and the client from the words before the
// time. A user name may hold spaces and syslog adds words in front, so where
// there are extra words the client is the one before the ident, which in
// practice is always "-". It is sure if that ident and a user follow it.
func splitOrigin(head string) (vhost, client string, sure bool) {
	words, starts := make([]string, 0, 16), make([]int, 0, 16)
	for rest := head; len(words) < cap(words); {
		var word string
		if word, rest = cutWord(rest); word == "" {
			break
		}
		words = append(words, word)
		starts = append(starts, len(head)-len(rest)-len(word))
	}
	if len(words) == 0 {
		return "", "", false
	}
	at := max(0, len(words)-3)
	for i := 0; i < at; i++ {
		if words[i+1] == "-" {
			at = i
		}
	}
	after := words[at+1:]
	if len(after) > 2 && after[1] == "-" && !opensWithAddress(words[at]) {
		return "", after[0], true // a word, and then a dash for the client too
	}
	sure = len(after) >= 2 && after[0] == "-"
	end := starts[at] + len(words[at])
	// A forwarded-for list may stand in the client's place.
	for at > 0 && strings.HasSuffix(words[at-1], ",") {
		at--
	}
	if at == 1 {
		vhost = words[0]
	}
	return vhost, head[starts[at]:end], sure
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' }

func skipBlanks(text string) string { return strings.TrimLeftFunc(text, isBlank) }

func cutWord(text string) (word, rest string) {
	text = skipBlanks(text)
	for i, r := range text {
		if isBlank(r) {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// cutQuoted cuts at the quote that closes a field. Old servers did not escape
// quotes, so one closes the field only at the end of a word.
func cutQuoted(text string) (inside, rest string, closed bool) {
	for i := 0; i < len(text); i++ {
		switch after := text[i+1:]; {
		case text[i] == '\\':
			i++
		case text[i] == '"' && (after == "" || isBlank(rune(after[0]))):
			return text[:i], after, true
		}
	}
	return "", "", false
}

// cutList cuts what stands in quotes, or else words that commas join.
func cutList(text string) (list, rest string) {
	if quoted, ok := strings.CutPrefix(text, `"`); ok {
		list, rest, _ = cutQuoted(quoted)
		return list, rest
	}
	word, rest := cutWord(text)
	for strings.HasSuffix(word, ",") {
		word, rest = cutWord(rest)
	}
	return text[:len(text)-len(rest)], rest
}

var backslashEscapes = strings.NewReplacer(`\\`, "%5C", `\"`, "%22", `\x`, "%")

// percentEscapes respells a log's backslash escapes as a URL's.
func percentEscapes(text string) string {
	if !strings.Contains(text, `\`) {
		return text // a Replacer would copy it
	}
	return backslashEscapes.Replace(text)
}

var forwardedKey = regexp.MustCompile(`(?i)^(xff|(http_)?(x[_-])?forwarded[_-]for)$`)

// readTail reads what follows the request: the status, the size, the referrer,
// the user agent, and then whatever the server adds.
//
// A named duration wins. A bare whole number is passed over, as it may be a size
// or Apache's microseconds. Seconds with a fraction are nginx's, which stamps a
// request's end. Apache and Traefik stamp its start.
func readTail(r *record, tail string) {
	const afterAgent = 4
	quotes := 0
	for column := 0; ; column++ {
		line := skipBlanks(tail)
		word, rest := cutWord(line)
		if word == "" {
			return
		}
		if word[0] == '"' {
			word, tail, _ = cutQuoted(line[1:])
			quotes++
			if column == afterAgent && quotes == 3 {
				r.format = "nginx main"
				r.text[fieldForwarded] = unlessDash(word)
			}
			continue
		}
		tail = rest
		key, value, named := strings.Cut(word, "=")
		switch {
		case column == 0:
			r.text[fieldStatus] = word
		case column == 1:
		case named && (key == "rt" || key == "request_time"):
			r.duration, r.timed = parseDuration(strings.Trim(value, `"`), time.Second)
			r.stampsEnd = true
		case named && forwardedKey.MatchString(key):
			value, tail = cutList(line[len(key+"="):])
			r.text[fieldForwarded] = unlessDash(value)
		case named && strings.Count(value, `"`) == 1:
			_, tail, _ = cutQuoted(rest)
		case named || r.timed:
		case strings.HasSuffix(word, "ms"):
			r.duration, r.timed = parseDuration(word, time.Second)
			r.stampsEnd = false
			if column == afterAgent+3 && quotes >= 4 { // after a count, a router and a server
				r.format = "Traefik"
			}
		case strings.IndexByte(word, '.') > 0:
			r.duration, r.timed = parseDuration(word, time.Second)
			r.stampsEnd = true
		}
	}
}
