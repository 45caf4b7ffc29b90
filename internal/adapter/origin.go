package adapter

import (
	"fmt"
	"net/url"
	"strings"
)

// AnyOrigin stands for every origin.
const AnyOrigin = "*"

// ParseOrigin returns an origin as browsers send it. It takes a scheme, a host and any
// port, such as https://app.example.com, or * for every origin.
func ParseOrigin(text string) (string, error) {
	if text == AnyOrigin {
		return text, nil
	}
	origin := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(text), "/"))
	u, err := url.Parse(origin)
	if err != nil || u.Hostname() == "" || origin != u.Scheme+"://"+u.Host || strings.Contains(origin, "*") {
		return "", fmt.Errorf("%q is not an origin: give a scheme, a host and any port, such as https://app.example.com, or * alone", text)
	}
	switch u.Scheme {
	case "http":
		return strings.TrimSuffix(origin, ":80"), nil
	case "https":
		return strings.TrimSuffix(origin, ":443"), nil
	}
	return origin, nil
}
