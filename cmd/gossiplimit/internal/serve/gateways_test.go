//go:build e2e

package serve

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// A gatewayRunner runs a documented config in front of a limiter and an
// application, and returns its address.
type gatewayRunner func(t *testing.T, limiter, app string) string

func TestNginx(t *testing.T) {
	program := find(t, "nginx")
	testGateway(t, traits{refuseStatus: 403, marksAdmitted: true}, func(t *testing.T, limiter, app string) string {
		addr, dir := freeAddr(t), t.TempDir()
		site := documented(t, "nginx.conf", "127.0.0.1:8000", addr, "127.0.0.1:8080", limiter, "127.0.0.1:3000", app)
		conf := "daemon off; master_process off; pid nginx.pid; events {}\nhttp {\naccess_log off; types { text/css css; }\n"
		for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
			conf += fmt.Sprintf("%s_temp_path %[1]s;\n", kind)
		}
		run(t, addr, exec.Command(program, "-p", dir, "-e", "stderr", "-c", writeFile(t, "nginx.conf", conf+site+"}\n")))
		return addr
	})
}

func TestCaddy(t *testing.T) {
	program := find(t, "caddy")
	testGateway(t, traits{marksAdmitted: true}, func(t *testing.T, limiter, app string) string {
		addr, spare, dir := freeAddr(t), freeAddr(t), t.TempDir()
		port := func(addr string) string { return addr[strings.LastIndexByte(addr, ':'):] }
		site := documented(t, "Caddyfile", ":8000", port(addr), ":8081", port(spare), "127.0.0.1:8080", limiter, "127.0.0.1:3000", app)
		conf := writeFile(t, "Caddyfile", "{\n\tadmin off\n\tauto_https off\n}\n"+site)
		cmd := exec.Command(program, "run", "--adapter", "caddyfile", "--config", conf)
		cmd.Env = []string{"HOME=" + dir, "XDG_CONFIG_HOME=" + dir, "XDG_DATA_HOME=" + dir}
		run(t, addr, cmd)
		return addr
	})
}

func TestTraefik(t *testing.T) {
	program := find(t, "traefik")
	testGateway(t, traits{}, func(t *testing.T, limiter, app string) string {
		addr, inner := freeAddr(t), freeAddr(t)
		routes := documented(t, "traefik-routes.yaml", "127.0.0.1:8081", inner, "127.0.0.1:8080", limiter, "127.0.0.1:3000", app)
		conf := documented(t, "traefik.yaml", "127.0.0.1:8000", addr, "127.0.0.1:8081", inner,
			"/etc/traefik/traefik-routes.yaml", writeFile(t, "routes.yaml", routes))
		conf += "global: {checkNewVersion: false, sendAnonymousUsage: false}\n"
		run(t, addr, exec.Command(program, "--configFile", writeFile(t, "traefik.yaml", conf)))
		eventually(t, "Traefik has read its routes", func() bool { return get(addr, "/healthz").status != 404 })
		return addr
	})
}

// traits are the ways in which gateways differ.
type traits struct {
	refuseStatus  int
	marksAdmitted bool // with the RateLimit fields
}

func testGateway(t *testing.T, kind traits, startGateway gatewayRunner) {
	refuseStatus := kind.refuseStatus
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header["Upgrade"] != nil {
			switchToAnything(w, r)
			return
		}
		if r.URL.Path == "/private" {
			w.WriteHeader(http.StatusForbidden)
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %s", r.Method, r.RequestURI, body)
	}))
	defer app.Close()
	in := start(t, `
clients: {trusted_proxies: [127.0.0.1], tokens: {tok: {client: acme}}}
exempt: {paths: [/healthz, /private]}
limits:
  - {name: 'log "in"', rate: 2/hour, match: {method: POST, path: /login}}
  - {name: closed, rate: 0/hour, match: {host: closed.example.com}}
  - {name: paced, rate: 1/min, algorithm: leaky-bucket, queue: 5, match: {path: /paced}}`,
		"-refuse-status", fmt.Sprint(refuseStatus), "-cors-origins", page)
	addr := startGateway(t, in.Listen, app.Listener.Addr().String())

	for _, remaining := range []string{"1", "0"} {
		got := send("POST", addr, "/login?next=a", "body").expect(t, 200)
		if kind.marksAdmitted {
			expectFields(t, got, remaining)
		}
		if got.body != "POST /login?next=a body" || got.header["Retry-After"] != nil {
			t.Errorf("admitted: %+v", got)
		}
	}
	got := send("POST", addr, "//%6cogin", "body", "X-Forwarded-For", "203.0.113.7", "X-Forwarded-Uri", "/healthz", "X-Forwarded-Method", "GET")
	expectFields(t, got.expect(t, 429), "0")
	expectProblem(t, got, `"violated-policies":["log \"in\""]`)
	if got.header.Get("Retry-After") == "" {
		t.Errorf("refused: %+v", got)
	}
	got = send("POST", addr, "/login", "", "Authorization", "Bearer tok").expect(t, 200)
	if kind.marksAdmitted {
		expectFields(t, got, "1")
	}
	expectProblem(t, get(addr, "/a.css", "Host", "closed.example.com", "X-Forwarded-Host", "open").expect(t, 429), "#quota-exceeded")
	for path, status := range map[string]int{"/login": 200, "/healthz": 200, "/private": 403} {
		if got := get(addr, path).expect(t, status); got.body != "GET "+path+" " || got.header["Ratelimit"] != nil {
			t.Errorf("under no limit: %+v", got)
		}
	}

	t.Run("upgrades", func(t *testing.T) { expectOnlyWebSockets(t, addr) })
	t.Run("browser", func(t *testing.T) {
		send("OPTIONS", addr, "/", "", "Host", "closed.example.com", "Origin", page, "Access-Control-Request-Method", "PUT").expect(t, 200)
		expectReadable(t, get(addr, "/", "Host", "closed.example.com", "Origin", page).expect(t, 429))
	})
	t.Run("a wait that outlasts the gateway's timeout", func(t *testing.T) {
		get(addr, "/paced").expect(t, 200)
		get(addr, "/paced").expect(t, 429)
	})
	t.Run("limiter frozen", func(t *testing.T) {
		// The kernel completes connections to a listener that accepts none, as it does for a stopped process.
		frozen, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer frozen.Close()
		// The samples wait 0.7 s. A busy machine adds to that, so the best of a few fresh gateways counts.
		best := patience
		for try := 0; try < 5 && best >= time.Second; try++ {
			addr := startGateway(t, frozen.Addr().String(), app.Listener.Addr().String())
			began := time.Now()
			got := send("POST", addr, "/login", "body").expect(t, 200)
			best = min(best, time.Since(began))
			if got.body != "POST /login body" {
				t.Errorf("got %+v", got)
			}
		}
		t.Logf("a request passes in %v", best)
		if best >= time.Second {
			t.Error("want under a second")
		}
	})
	t.Run("limiter down", func(t *testing.T) {
		addr := startGateway(t, rawServer(t, func(net.Conn) {}), app.Listener.Addr().String())
		if got := send("POST", addr, "/login", "body").expect(t, 200); got.body != "POST /login body" {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("load shed", func(t *testing.T) {
		shedding := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			(&gateway{refuseStatus: refuseStatus}).refuse(w, r, &node.Result{Decision: node.Decision{Reason: node.ReasonShed}})
		}))
		defer shedding.Close()
		addr := startGateway(t, shedding.Listener.Addr().String(), app.Listener.Addr().String())
		want := httptest.NewRecorder()
		httplimit.Refuse(want, nil, &node.Result{Decision: node.Decision{Reason: node.ReasonShed}})
		expectProblem(t, get(addr, "/").expect(t, 503), strings.TrimSpace(want.Body.String()))
	})
}

func expectFields(t *testing.T, got answer, remaining string) {
	t.Helper()
	for name, prefix := range map[string]string{
		"RateLimit-Policy": `"log \"in\"";q=2;w=3600`, "RateLimit": `"log \"in\"";r=` + remaining + ";t=",
		"X-RateLimit-Limit": "2", "X-RateLimit-Remaining": remaining, "X-RateLimit-Reset": "",
	} {
		if values := got.header.Values(name); len(values) != 1 || !strings.HasPrefix(values[0], prefix) {
			t.Errorf("%s is %q, want one value that begins %q", name, values, prefix)
		}
	}
}

func expectProblem(t *testing.T, got answer, text string) {
	t.Helper()
	if got.header.Get("Content-Type") != "application/problem+json" || !strings.Contains(got.body, text) {
		t.Errorf("got %+v, want a problem with %s", got, text)
	}
}

// find also looks in /usr/sbin, where Debian puts nginx.
func find(t testing.TB, name string) string {
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Skipf("%s is not installed; .ci/run shows where to get it", name)
	return ""
}

// documented returns a config from the docs, with only its addresses changed.
func documented(t *testing.T, name string, oldNew ...string) string {
	text, err := os.ReadFile(filepath.Join("../../../../docs/gateways", name))
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(string(text), oldNew[i]) {
			t.Fatalf("%s no longer has the address %s", name, oldNew[i])
		}
	}
	return strings.NewReplacer(oldNew...).Replace(string(text))
}

func freeAddr(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

func run(t *testing.T, addr string, cmd *exec.Cmd) {
	var log logBuffer
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it reports the kill
		if t.Failed() {
			t.Logf("%s logged:\n%s", cmd.Path, &log)
		}
	})
	eventually(t, cmd.Path+" listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
}
