package serve

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// carriesRequests matches the protocols inside which requests would flow that no limit
// sees: the versions of HTTP, what wraps them, and the tunnels of CONNECT.
var carriesRequests = regexp.MustCompile(`(?i)^(h[23]|http|spdy|tls|connect-)`)

// narrowUpgrade leaves a request at most one protocol to switch to. An offer that has one
// which carries requests keeps only a WebSocket, or what -allow-upgrade lists.
// A server may ignore an upgrade, so the request itself goes on.
func (p *proxy) narrowUpgrade(h http.Header, lines []string) {
	// ReverseProxy has kept only the first line, and none unless Connection asks for an upgrade.
	if len(splitList(h.Get("Upgrade"))) == 0 {
		return
	}
	offered := splitList(strings.Join(lines, ","))
	for _, protocol := range splitList(h.Get("Upgrade")) {
		same := func(allowed string) bool { return strings.EqualFold(allowed, protocol) }
		if same("websocket") || slices.ContainsFunc(p.cfg.upgrades, same) {
			h.Set("Upgrade", protocol)
			return
		}
	}
	if !slices.ContainsFunc(offered, carriesRequests.MatchString) {
		h.Set("Upgrade", offered[0])
		return
	}
	p.declined.Do(func() {
		p.node.Logger().Info("ignoring an upgrade that would carry requests past every limit; -allow-upgrade lists exceptions", "protocol", fmt.Sprintf("%.32s", offered[0]))
	})
	h.Del("Upgrade")
	h.Del("Connection")
	h.Del("Http2-Settings")
}
