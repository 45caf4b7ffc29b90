//go:build e2e && unix

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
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
	p := serve(t, installed, append(newCluster(t, ratePolicy).flags, "-state-dir", "none")...)
	wantBetween(t, "passed of 150", p.spend("daily", "alice", 150), 100, 100)
	terminate(t, p)
}
