//go:build e2e && unix

package e2e

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// codeBlock returns a page's first code block in a language.
func codeBlock(t *testing.T, page, language string) string {
	t.Helper()
	_, rest, opened := strings.Cut(page, "```"+language+"\n")
	block, _, closed := strings.Cut(rest, "```")
	if !opened || !closed {
		t.Fatalf("the page has no %s block", language)
	}
	return block
}

// freeAddr is for a program that does not say which port it was given. It looks
// below the ports that the system hands out, so that no socket takes it meanwhile.
func freeAddr(t *testing.T, from int) string {
	t.Helper()
	for port := from + os.Getpid()%1000; port < from+2000; port++ {
		addr := fmt.Sprint("127.0.0.1:", port)
		tcp, err := net.Listen("tcp", addr)
		if err != nil {
			continue
		}
		udp, err := net.ListenPacket("udp", addr)
		if tcp.Close(); err == nil {
			udp.Close()
			return addr
		}
	}
	t.Fatal("no free port")
	return ""
}

func TestReadmeExampleInAnotherModule(t *testing.T) {
	dir, readme := t.TempDir(), readFile(t, checkout, "README.md")
	writeFile(t, dir, "main.go", codeBlock(t, readme, "go"))
	writeFile(t, dir, "go.sum", readFile(t, checkout, "go.sum"))
	run(t, dir, "go", "mod", "init", "example.com/service")
	run(t, dir, "go", "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+checkout)
	run(t, dir, "go", "build", "-mod=mod", "-o", "service")

	policy, name, seed := writeFile(t, dir, "policy.yaml", codeBlock(t, readme, "yaml")), rand.Text(), freeAddr(t, 20000)
	start := func(listen, gossip string) *process {
		p := spawn(t, filepath.Join(dir, "service"), "-policy", policy, "-cluster-name", name, "-max-hold", "5s",
			"-listen", listen, "-gossip-bind", gossip, "-gossip-join", seed)
		p.Listen = listen
		await(t, "the example's answer", "hello\n", func() string {
			if p.ended() {
				t.Fatalf("the example ended: %v", p.exitErr)
			}
			a, _ := fetch(t.Context(), listen, "/", rand.Text())
			return a.body
		})
		return p
	}
	first := start(freeAddr(t, 22000), seed)
	second := start(freeAddr(t, 24000), "127.0.0.1:0")
	// Each instance has answered this address once, and the first may not have heard of the other's yet.
	wantBetween(t, "passed of 120 at the first instance", first.spend("api", "alice", 120), 98, 99)
	await(t, "the second instance has joined", http.StatusTooManyRequests, func() int {
		time.Sleep(200 * time.Millisecond) // too slow to use up the limit alone, before the join
		return get(t, second.Listen, "/", "probe").status
	})
	wantBetween(t, "passed of 60 more at the second", second.spend("api", "made-up", 60), 0, 0)
}

func TestInstallFromAClone(t *testing.T) {
	if _, err := os.Stat(filepath.Join(checkout, ".git")); err != nil {
		t.Skip("the source is not a git checkout")
	}
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, "git", "clone", "--quiet", "file://"+checkout, ".")
	t.Setenv("GOBIN", bin)
	run(t, clone, "go", "install", "./cmd/gossiplimit")
	must(t, os.RemoveAll(clone))

	installed := filepath.Join(bin, "gossiplimit")
	t.Log(strings.TrimSpace(run(t, bin, installed, "version")))
	p := serve(t, installed, newCluster(t, ratePolicy).flags...)
	wantBetween(t, "passed of 150", p.spend("daily", "alice", 150), 100, 100)
	terminate(t, p)
}
