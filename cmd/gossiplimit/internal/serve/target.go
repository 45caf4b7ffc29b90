package serve

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// sentPath returns a request's path as its client wrote it.
func sentPath(r *http.Request) string { return pathOf(r.RequestURI) }

// pathOf cuts the path from a request's target. It does not parse it, since a path
// that net/url refuses may still be served, and has to meet its limits.
func pathOf(target string) string {
	target, _, _ = strings.Cut(target, "?")
	if strings.HasPrefix(target, "/") {
		return target
	}
	if _, rest, absolute := strings.Cut(target, "://"); absolute {
		_, target, _ = strings.Cut(rest, "/")
	}
	return "/" + target
}

// setPath makes u go out with an escaped path as it stands. Left to itself, net/url
// escapes afresh any path with a character such as |, and every %2F becomes a slash.
func setPath(u *url.URL, path string) {
	// No URL may hold these bare, and servers disagree on them: Node.js can take # for
	// the end of the path, \ for a slash, and the byte A0 for a space to trim.
	const unclear = `#\`
	if !strings.HasPrefix(path, "//") {
		u.Opaque = escapeBytes(path, unclear)
		return
	}
	// An opaque path cannot begin with two slashes, so this one has to suit net/url.
	// The @ is escaped as well, or Node.js could take //a@b/login for /login on the host b.
	u.RawPath = escapeBytes(path, unclear+"@\"<>^`{|}")
	u.Path, _ = url.PathUnescape(u.RawPath) // the server has refused any broken escape
}

// escapeBytes escapes the bytes in set, and those that are not ASCII.
func escapeBytes(path, set string) string {
	var b strings.Builder
	b.Grow(len(path))
	for _, c := range []byte(path) {
		if c >= 0x80 || strings.IndexByte(set, c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
