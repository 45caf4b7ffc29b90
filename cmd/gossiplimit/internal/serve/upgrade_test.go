package serve

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
)

func pick(random *rand.Rand, from ...string) string { return from[random.IntN(len(from))] }

func mixCase(random *rand.Rand, text string) string {
	var b strings.Builder
	for _, c := range text {
		b.WriteString(pick(random, strings.ToLower(string(c)), strings.ToUpper(string(c))))
	}
	return b.String()
}

// switchToAnything takes whichever upgrade it is offered, and then echoes.
func switchToAnything(w http.ResponseWriter, r *http.Request) {
	offer := strings.Join(r.Header["Upgrade"], ", ")
	if offer == "" {
		return
	}
	conn, rw, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", offer)
	_, _ = io.Copy(conn, rw.Reader)
}

func offer(protocols string) string {
	return "GET /healthz HTTP/1.1\r\nHost: a\r\nConnection: Upgrade, HTTP2-Settings\r\nHTTP2-Settings: AAMAAABk\r\nUpgrade: " + protocols + "\r\n\r\n"
}

// expectOnlyWebSockets needs [switchToAnything] behind addr.
func expectOnlyWebSockets(t *testing.T, addr string) {
	got, conn, reader := exchange(t, addr, offer("WebSocket"))
	got.expect(t, 101)
	fmt.Fprintln(conn, "ping")
	if echo, err := reader.ReadString('\n'); echo != "ping\n" {
		t.Errorf("the echo is %q, %v", echo, err)
	}
	conn.Close()

	random := rand.New(rand.NewPCG(1, 4))
	for range 60 {
		protocols := mixCase(random, pick(random, "h2c", "h2c", "h2", "h2c-14", "HTTP/2.0", "TLS/1.2", "SPDY/3.1", "connect-tcp"))
		other := pick(random, "websocket", "foo")
		joint := pick(random, ",", ", ", "\r\nUpgrade: ")
		protocols = pick(random, protocols, protocols+joint+other, other+joint+protocols)
		got, conn, _ := exchange(t, addr, offer(protocols))
		conn.Close()
		socket := got.status == 101 && strings.Join(got.header["Upgrade"], ",") == "websocket" && strings.Contains(protocols, "websocket")
		if !socket && got.status != 200 {
			t.Errorf("%q gets %+v", protocols, got)
		}
	}
}

func TestNoTunnelCarriesRequests(t *testing.T) {
	in := startProxy(t, "exempt: {paths: [/healthz]}\nlimits: [{name: api, rate: 0/min}]", switchToAnything)
	expectOnlyWebSockets(t, in.Listen)
	stream, raw, _ := exchange(t, in.Listen, offer("tcp"))
	stream.expect(t, 101)
	raw.Close()

	got, conn, reader := exchange(t, in.Listen, offer("h2c"))
	got.expect(t, 200)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	if line, err := reader.ReadString('\n'); !strings.HasPrefix(line, "HTTP/1.1 429") {
		t.Errorf("the next request gets %q, %v", line, err)
	}
	for _, target := range []string{"app.test:80", "/healthz"} {
		got, _, _ = exchange(t, in.Listen, "CONNECT "+target+" HTTP/1.1\r\nHost: a\r\n\r\n")
		got.expect(t, 400)
	}
}

func TestAllowUpgrade(t *testing.T) {
	in := startProxy(t, roomy, switchToAnything, "-allow-upgrade", "h2, spdy/3.1")
	for protocol, status := range map[string]int{"SPDY/3.1": 101, "h2": 101, "tcp": 101, "DERP": 101, "websocket": 101, "h2c": 200} {
		got, conn, _ := exchange(t, in.Listen, offer(protocol))
		conn.Close()
		got.expect(t, status)
	}
}
