package check

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// cookieValue returns the first value of a cookie, decoded, or "". That is also the answer
// where net/http would pass over a malformed value for another, since backends then disagree.
func cookieValue(header http.Header, name string) string {
	value := decodeCookie(firstCookie(header, name))
	if wellFormed, err := (&http.Request{Header: header}).Cookie(name); err == nil && decodeCookie(wellFormed.Value) != value {
		return ""
	}
	return value
}

// firstCookie takes any bytes for a value, as most backends do and net/http does not.
func firstCookie(header http.Header, name string) string {
	for _, line := range header["Cookie"] {
		for pair := range strings.SplitSeq(line, ";") {
			if key, value, _ := strings.Cut(pair, "="); strings.TrimSpace(key) == name {
				return value
			}
		}
	}
	return ""
}

// cookieEscape matches what Express, PHP and Rack decode, and then what Python does.
var cookieEscape = regexp.MustCompile(`%[[:xdigit:]]{2}|\\[0-3][0-7]{2}|\\.`)

// decodeCookie gives one spelling to all that some common backend reads alike. A + stays,
// since it is a digit of base64.
func decodeCookie(value string) string {
	const wrapping = " \t\""
	value = strings.Trim(value, wrapping)
	if !strings.ContainsAny(value, `%\`) {
		return value
	}
	return strings.Trim(cookieEscape.ReplaceAllStringFunc(value, unescapeCookie), wrapping)
}

func unescapeCookie(escape string) string {
	base := 8
	if escape[0] == '%' {
		base = 16
	}
	if b, err := strconv.ParseUint(escape[1:], base, 8); err == nil && len(escape) > 2 {
		return string([]byte{byte(b)})
	}
	return escape[1:]
}
