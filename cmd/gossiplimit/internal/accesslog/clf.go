package accesslog

import (
	"bytes"
	"errors"
	"time"
)

var errCutOff = errors.New("cut off inside the request")

// opensAsCLF reports whether the second word is the "-" that stands for an ident.
// It spares the commonest lines the tests for every other kind.
func opensAsCLF(line []byte) bool {
	space := bytes.IndexByte(line, ' ')
	return space > 0 && bytes.HasPrefix(line[space:], []byte(" - ")) && bytes.IndexByte(line[:space], '\t') < 0
}

// readCLF reads `[vhost] client ident user [time] "request" ...`. All that
// follows the request is optional.
func readCLF(r *record, line []byte) error {
	*r = record{format: "common or combined"}
	head, rest, ok := bytes.Cut(line, []byte(`] "`))
	open := bytes.LastIndexByte(head, '[')
	if !ok || open < 0 {
		return errUnknown
	}
	stamp := head[open+1:]
	vhost, client, sure := splitOrigin(head[:open])
	// Any word looks like a host name, so one in a doubtful place needs more to show for it.
	if !sure && !opensWithAddress(client) && (bytes.IndexByte(client, '.') < 0 || bytes.IndexByte(stamp, '/') < 0) {
		return errUnknown
	}
	request, tail, ok := cutQuoted(rest)
	if !ok {
		return errCutOff
	}
	r.text[fieldTime], r.text[fieldHost], r.text[fieldClient], r.text[fieldPath] = stamp, vhost, client, percentEscapes(request)
	readTail(r, tail)
	return nil
}

func opensWithAddress(list []byte) bool {
	first, _, _ := bytes.Cut(list, []byte(","))
	return isAddress(withoutPort(string(first)))
}

// splitOrigin picks the virtual host and the client from the words before the
// time. A user name may hold spaces and syslog adds words in front, so where
// there are extra words the client is the one before the ident, which in
// practice is always "-". It is sure if that ident and a user follow it.
func splitOrigin(head []byte) (vhost, client []byte, sure bool) {
	words, starts := make([][]byte, 0, 16), make([]int, 0, 16)
	for rest := head; len(words) < cap(words); {
		var word []byte
		if word, rest = cutWord(rest); len(word) == 0 {
			break
		}
		words, starts = append(words, word), append(starts, len(head)-len(rest)-len(word))
	}
	if len(words) == 0 {
		return nil, nil, false
	}
	at := max(0, len(words)-3)
	for i := 0; i < at; i++ {
		if string(words[i+1]) == "-" {
			at = i
		}
	}
	after := words[at+1:]
	if len(after) > 2 && string(after[1]) == "-" && !opensWithAddress(words[at]) {
		return nil, after[0], true // a word, and then a dash for the client too
	}
	sure = len(after) >= 2 && string(after[0]) == "-"
	end := starts[at] + len(words[at])
	// A forwarded-for list may stand in the client's place.
	for at > 0 && bytes.HasSuffix(words[at-1], []byte(",")) {
		at--
	}
	if at == 1 {
		vhost = words[0]
	}
	return vhost, head[starts[at]:end], sure
}

func skipBlanks(b []byte) []byte {
	for len(b) > 0 && isBlank(b[0]) {
		b = b[1:]
	}
	return b
}

func cutWord(b []byte) (word, rest []byte) {
	b = skipBlanks(b)
	end := 0
	for end < len(b) && !isBlank(b[end]) {
		end++
	}
	return b[:end], b[end:]
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

// cutQuoted cuts at the quote that closes a field. Old servers did not escape
// quotes, so one closes the field only at the end of a word.
func cutQuoted(b []byte) (inside, rest []byte, closed bool) {
	for from := 0; ; {
		i := bytes.IndexByte(b[from:], '"')
		if i < 0 {
			return nil, nil, false
		}
		i += from
		backslashes := 0
		for backslashes < i && b[i-1-backslashes] == '\\' {
			backslashes++
		}
		if from = i + 1; backslashes%2 == 0 && (from == len(b) || isBlank(b[from])) {
			return b[:i], b[from:], true
		}
	}
}

// percentEscapes respells a log's backslash escapes as a URL's.
func percentEscapes(b []byte) []byte {
	if bytes.IndexByte(b, '\\') < 0 {
		return b
	}
	b = bytes.ReplaceAll(b, []byte(`\\`), []byte("%5C"))
	b = bytes.ReplaceAll(b, []byte(`\"`), []byte("%22"))
	return bytes.ReplaceAll(b, []byte(`\x`), []byte("%"))
}

// readTail reads what follows the request: the status, the size, the referrer,
// the user agent, and then whatever the server adds.
//
// A named duration wins. A bare whole number is passed over, as it may be a size
// or Apache's microseconds. Seconds with a fraction are nginx's, which stamps a
// request's end. Apache and Traefik stamp its start.
func readTail(r *record, tail []byte) {
	const afterAgent = 4
	quotes := 0
	for column := 0; ; column++ {
		word, rest := cutWord(tail)
		if len(word) == 0 {
			return
		}
		if word[0] == '"' {
			word, tail, _ = cutQuoted(skipBlanks(tail)[1:])
			quotes++
			if column == afterAgent && quotes == 3 {
				r.format, r.text[fieldForwarded] = "nginx main", unlessDash(word)
			}
			continue
		}
		tail = rest
		key, value, named := bytes.Cut(word, []byte("="))
		switch {
		case column == 0:
			r.text[fieldStatus] = word
		case column == 1:
		case named && (string(key) == "rt" || string(key) == "request_time"):
			r.duration, r.timed = parseDuration(bytes.Trim(value, `"`), time.Second)
			r.stampsEnd = true
			return
		case named && bytes.Count(value, []byte(`"`)) == 1:
			_, tail, _ = cutQuoted(rest)
		case named || r.timed:
		case bytes.HasSuffix(word, []byte("ms")):
			r.duration, r.timed = parseDuration(word, time.Second)
			r.stampsEnd = false
			if column == afterAgent+3 && quotes >= 4 { // after a count, a router and a server
				r.format = "Traefik"
			}
		case bytes.IndexByte(word, '.') > 0:
			r.duration, r.timed = parseDuration(word, time.Second)
			r.stampsEnd = true
		}
	}
}
