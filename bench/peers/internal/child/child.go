// Package child runs servers in processes of their own: to be killed, or so that their work and
// memory are not counted as the benchmark's.
package child

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// specVariable holds a Spec, in a test binary that is to be a server.
const specVariable = "BENCH_CHILD"

// Spec tells a child what to be: a node of ours, unless it has no policy.
type Spec struct {
	Peers           []string
	Policy, KeyFile string
	MaxKeys         int
}

// Process is a child, which is killed when the benchmark ends.
type Process struct {
	Addr string
	cmd  *exec.Cmd
}

// Run starts a program.
func Run(tb testing.TB, cmd *exec.Cmd, addr string) *Process {
	load.Must(tb, cmd.Start())
	p := &Process{Addr: addr, cmd: cmd}
	tb.Cleanup(p.Kill)
	return p
}

// Kill sends SIGKILL, and waits.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	_ = p.cmd.Wait()
}

// Start runs this test binary as a server, and returns once that is up. TestMain must call [Serve].
func Start(tb testing.TB, spec Spec) *Process {
	self, err := os.Executable()
	load.Must(tb, err)
	text, err := json.Marshal(spec)
	load.Must(tb, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), specVariable+"="+string(text))
	cmd.Stderr = os.Stderr
	_, err = cmd.StdinPipe() // it closes when this process ends
	load.Must(tb, err)
	out, err := cmd.StdoutPipe()
	load.Must(tb, err)
	p := Run(tb, cmd, "")
	line, err := bufio.NewReader(out).ReadString('\n')
	load.Must(tb, err)
	p.Addr = strings.TrimSpace(line)
	return p
}

// Serve returns at once, unless this process is a child. Then it starts the server, and lasts
// as long as its parent.
func Serve(start func(Spec) (addr string, err error)) {
	text := os.Getenv(specVariable)
	if text == "" {
		return
	}
	var spec Spec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		log.Fatal(err)
	}
	addr, err := start(spec)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(addr)
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// Node starts a node of ours, for [Serve].
func Node(spec Spec) (addr string, err error) {
	p, err := policy.Parse([]byte(spec.Policy))
	if err != nil {
		return "", err
	}
	n, err := node.Start(context.Background(), node.Config{
		Policy: p, MaxKeys: spec.MaxKeys, Logger: slog.New(slog.DiscardHandler),
		GossipBind: "127.0.0.1:0", GossipJoin: spec.Peers, GossipKeyFile: spec.KeyFile,
	})
	if err != nil {
		return "", err
	}
	return n.GossipAddr(), n.WaitReady(context.Background())
}

// FreeAddr returns a loopback address for a server that cannot pick its own port.
func FreeAddr() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}
