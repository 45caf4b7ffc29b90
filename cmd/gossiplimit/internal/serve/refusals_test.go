package serve

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
)

func TestRefusalLogIsBoundedAndNamesTheClient(t *testing.T) {
	var out strings.Builder
	l := newRefusalLog(slog.New(slog.NewTextHandler(&out, nil)))
	c := nodetest.New(t, nodetest.Config{
		Policy: "clients: {tokens: {tok-acme: {client: acme}}}\nlimits: [{name: api, rate: 0/hour}]", Node: node.Config{OnDecision: l.observe},
	})
	l.now = c.Now
	send := func(req node.Request) {
		if _, err := c.Node(0).Check(t.Context(), req); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 200 {
		send(node.Request{Token: "tok-made-up", Addr: netip.AddrFrom4([4]byte{203, 0, 113, byte(i)})})
	}
	for range 15 {
		send(node.Request{Token: "tok-acme"})
	}
	c.Advance(time.Minute)
	send(node.Request{Token: "tok-acme"})
	text := out.String()
	const acme = `client=acme limit=api counted_as="client acme" reason=limited shadow=false terms="0/hour sliding-window" terms_from=limit `
	if strings.Count(text, "\n") != loggedBurst+2 || strings.Contains(text, "tok-") ||
		!strings.Contains(text, acme+"unlogged=180\n") || !strings.HasSuffix(text, acme+"unlogged=14\n") {
		t.Errorf("got\n%s", text)
	}
}
