package accesslog

import (
	"bytes"
	"errors"
	"time"
)

var (
	errNotCLF    = errors.New(`neither a JSON object nor of the form client - user [time] "request"`)
	errCLFTime   = errors.New("the time is not like [17/May/2015:10:05:03 +0000]")
	errCLFClient = errors.New("no client address before the time")
	errCutOff    = errors.New("cut off inside the request")
)

// parseCLF reads `[vhost] client ident user [time] "request" ...`. All that
// follows the request is optional.
func (p *parser) parseCLF(line []byte) (Entry, error) {
	var e Entry
	head, rest, ok := bytes.Cut(line, []byte(`] "`))
	open := bytes.LastIndexByte(head, '[')
	if !ok || open < 0 {
		return e, errNotCLF
	}
	if e.Time, ok = p.values.time(head[open+1:]); !ok {
		return e, errCLFTime
	}
	vhost, client := splitOrigin(head[:open])
	if e.Client = p.values.address(client); e.Client == "" {
		return e, errCLFClient
	}
	request, tail, ok := cutQuoted(rest)
	if !ok {
		return e, errCutOff
	}
	e.Host = p.values.address(vhost)
	p.values.request(&e, percentEscapes(request))
	e.Duration = trailingDuration(tail)
	return e, nil
}

// splitOrigin picks the virtual host and the client from the words before the
// time. A user name may hold spaces and syslog adds words in front, so where
// there are extra words the client is the one before the ident, which in
// practice is always "-".
func splitOrigin(head []byte) (vhost, client []byte) {
	words := make([][]byte, 0, 16)
	for len(words) < cap(words) {
		var word []byte
		if word, head = cutWord(head); len(word) == 0 {
			break
		}
		words = append(words, word)
	}
	if len(words) == 0 {
		return nil, nil
	}
	at := max(0, len(words)-3)
	for i := 0; i < at; i++ {
		if string(words[i+1]) == "-" {
			at = i
		}
	}
	// A forwarded-for list begins with the client.
	for at > 0 && bytes.HasSuffix(words[at-1], []byte(",")) {
		at--
	}
	if at == 1 {
		vhost = words[0]
	}
	return vhost, words[at]
}

func cutWord(b []byte) (word, rest []byte) {
	for len(b) > 0 && isBlank(b[0]) {
		b = b[1:]
	}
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

// trailingDuration finds the request time after the status and size. A named
// one wins. A bare whole number is passed over, as it may be a size or Apache's
// microseconds.
func trailingDuration(tail []byte) time.Duration {
	_, tail = cutWord(tail)
	_, tail = cutWord(tail)
	var bare time.Duration
	for haveBare := false; ; {
		word, rest := cutWord(tail)
		if len(word) == 0 {
			return bare
		}
		if word[0] == '"' {
			_, tail, _ = cutQuoted(tail[len(tail)-len(rest)-len(word)+1:])
			continue
		}
		tail = rest
		key, value, named := bytes.Cut(word, []byte("="))
		switch {
		case named && (string(key) == "rt" || string(key) == "request_time"):
			d, _ := parseDuration(bytes.Trim(value, `"`), time.Second)
			return d
		case named && bytes.Count(value, []byte(`"`)) == 1:
			_, tail, _ = cutQuoted(rest)
		case !named && !haveBare && (bytes.IndexByte(word, '.') > 0 || bytes.HasSuffix(word, []byte("ms"))):
			bare, haveBare = parseDuration(word, time.Second)
		}
	}
}
