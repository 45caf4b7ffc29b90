package serve

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// rawServer handles each connection and closes it.
func rawServer(t *testing.T, handle func(net.Conn)) (addr string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			handle(conn)
			conn.Close()
		}
	})
	t.Cleanup(func() { l.Close(); accepting.Wait() })
	return l.Addr().String()
}

// exchange sends the head of a request, and reads the head of the response.
func exchange(t *testing.T, addr, head string) (answer, net.Conn, *bufio.Reader) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	fmt.Fprint(conn, head)
	reader := bufio.NewReader(conn)
	res, err := http.ReadResponse(reader, nil) //nolint:bodyclose // the caller reads on from the connection
	if err != nil {
		t.Fatal(err)
	}
	return answer{status: res.StatusCode, header: res.Header}, conn, reader
}

func echoUpgraded(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "websocket" {
		return
	}
	if conn, rw, err := http.NewResponseController(w).Hijack(); err == nil {
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, rw.Reader)
	}
}

func upgrade(t *testing.T, addr string) (net.Conn, *bufio.Reader) {
	t.Helper()
	got, conn, reader := exchange(t, addr, "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	if got.expect(t, 101).header.Get("RateLimit") == "" {
		t.Errorf("the upgrade has headers %v", got.header)
	}
	return conn, reader
}

func TestWebSocketHoldsASlotUntilItCloses(t *testing.T) {
	in := startProxy(t, "limits: [{name: slots, concurrency: 1}]", echoUpgraded)
	conn, reader := upgrade(t, in.Listen)
	fmt.Fprintln(conn, "ping")
	if got, err := reader.ReadString('\n'); got != "ping\n" {
		t.Fatalf("the echo is %q, %v", got, err)
	}
	get(in.Listen, "/").expect(t, 429)
	conn.Close()
	eventually(t, "the slot is free", func() bool { return get(in.Listen, "/").status == 200 })
}

func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	in := startProxy(t, roomy, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
			fmt.Fprintln(w, "got", lines.Text())
		}
	})
	body, upload := io.Pipe()
	defer upload.Close()
	go fmt.Fprintln(upload, 0)
	res, err := newClient().Post("http://"+in.Listen, "text/plain", body)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	download := bufio.NewReader(res.Body)
	for i := range 3 {
		if got, err := download.ReadString('\n'); got != fmt.Sprintln("got", i) {
			t.Fatalf("line %d is %q, %v", i, got, err)
		}
		fmt.Fprintln(upload, i+1)
	}
}

func TestLimitersHeadersStandOnce(t *testing.T) {
	in := startProxy(t, roomy, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("X-RateLimit-Limit", "5")
		w.Header().Set("Retry-After", "9")
	})
	for _, headers := range [][]string{nil, {"Expect", "100-continue"}} {
		h := send("POST", in.Listen, "/", "body", headers...).expect(t, 200).header
		if !slices.Equal(h.Values("X-RateLimit-Limit"), []string{"1000"}) || h.Get("Retry-After") != "9" {
			t.Errorf("with %q the headers are %v", headers, h)
		}
	}
}

func TestConnectionOutlivesARequestWithABody(t *testing.T) {
	in := startProxy(t, roomy, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	const post = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody"
	got, conn, reader := exchange(t, in.Listen, post)
	got.expect(t, 200)
	fmt.Fprint(conn, post)
	if line, err := reader.ReadString('\n'); line != "HTTP/1.1 200 OK\r\n" {
		t.Errorf("the second request gets %q, %v", line, err)
	}
}

func TestForwardedHeaders(t *testing.T) {
	upstream := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, " ", r.RequestURI)
		for _, name := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "X_Forwarded_For", "Forwarded"} {
			fmt.Fprint(w, " ", r.Header.Values(name))
		}
	}
	for clients, want := range map[string]string{
		"":            "front /a%2Fb?c=d;e [127.0.0.1] [front] [http] [] [] []",
		trustLoopback: "front /a%2Fb?c=d;e [203.0.113.7, 127.0.0.1] [edge] [https] [203.0.113.7] [x] [for=y]",
	} {
		got := get(startProxy(t, roomy+clients, upstream).Listen, "/a%2Fb?c=d;e", "Host", "front", "X-Forwarded-For", "203.0.113.7",
			"X-Forwarded-Host", "edge", "X-Forwarded-Proto", "https", "X-Real-IP", "203.0.113.7", "X_Forwarded_For", "x", "Forwarded", "for=y")
		if got.body != want {
			t.Errorf("with %q the upstream sees\n%s, want\n%s", clients, got.body, want)
		}
	}
	if got := get(startProxy(t, roomy, upstream, "-rewrite-host").Listen, "/", "Host", "front").body; !strings.HasPrefix(got, "127.0.0.1:") {
		t.Errorf("with -rewrite-host the upstream sees %s", got)
	}
}

func TestRefusedRequestsStopAtTheProxy(t *testing.T) {
	t.Parallel()
	in := startProxy(t, "limits: [{name: login, rate: 0/min, match: {path: /login}}]", func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the upstream got %s", r.RequestURI)
	})
	got, _, reader := exchange(t, in.Listen, "POST /login HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n")
	got.expect(t, 429)
	if _, err := io.ReadAll(reader); err != nil {
		t.Errorf("the connection waits for the body: %v", err)
	}
	got, _, _ = exchange(t, in.Listen, "GET http:login HTTP/1.1\r\nHost: a\r\n\r\n")
	got.expect(t, 400)
}

func TestBadGatewayLogsNoSecret(t *testing.T) {
	// Go's error for this answer quotes the request's target.
	echo := rawServer(t, func(conn net.Conn) {
		line, _ := bufio.NewReader(conn).ReadString('\n')
		fmt.Fprint(conn, line)
	})
	in := start(t, roomy, "-upstream", echo, "-log-level", "debug")
	if got := get(in.Listen, "/a?key=secret", "Authorization", "Bearer secret").expect(t, 502); got.header.Get("RateLimit") == "" {
		t.Errorf("headers %v", got.header)
	}
	in.awaitLog(t, "the upstream failed")
	if strings.Contains(in.log.String(), "secret") {
		t.Errorf("the log has a secret:\n%s", &in.log)
	}
}
