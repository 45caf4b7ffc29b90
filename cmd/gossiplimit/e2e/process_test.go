//go:build e2e && unix

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// process is a child of a test, which is killed when the test ends.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	logDir  string
	exited  chan struct{}
	exitErr error // set before exited is closed

	Listen, Admin, Gossip, API string
}

// ownEnvironment leaves out the developer's settings, which could point a node at a real cluster.
func ownEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GOSSIPLIMIT_") })
}

func spawn(t *testing.T, program string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(program, args...), logDir: t.TempDir(), exited: make(chan struct{})}
	log, err := os.Create(filepath.Join(p.logDir, "log"))
	must(t, err)
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.Env = ownEnvironment()
	must(t, p.cmd.Start())
	go func() {
		p.exitErr = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("log of %v:\n%s", p.cmd, p.log())
		}
	})
	return p
}

func (p *process) log() string { return readFile(p.t, p.logDir, "log") }

func (p *process) signal(s syscall.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(s))
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.exited
}

func (p *process) ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// terminate stops the processes together, and wants a clean exit of each.
func terminate(t *testing.T, ps ...*process) {
	t.Helper()
	for _, p := range ps {
		p.signal(syscall.SIGTERM)
	}
	for _, p := range ps {
		await(t, "exit after SIGTERM", true, p.ended)
		must(t, p.exitErr)
	}
}

// serve starts a node on ports of its own choice, so that none can be taken
// meanwhile, unless the flags name one.
func serve(t *testing.T, program string, flags ...string) *process {
	t.Helper()
	const free = "127.0.0.1:0"
	if program == binary {
		flags = slices.Concat([]string{"-state-dir", "none"}, flags) // unless the flags name a folder
	}
	p := spawn(t, program, slices.Concat(
		[]string{"serve", "-log-json", "-listen", free, "-admin", free, "-gossip-bind", free}, flags)...)
	await(t, "a log line with the addresses", true, func() bool {
		if p.ended() {
			t.Fatalf("serve ended: %v", p.exitErr)
		}
		for line := range strings.Lines(p.log()) {
			if strings.Contains(line, `"msg":"serving"`) && json.Unmarshal([]byte(line), p) == nil {
				return true
			}
		}
		return false
	})
	return p
}

// metric returns the sample of that name and labels, without the common prefix.
func (p *process) metric(sample string) int {
	p.t.Helper()
	return int(p.exactMetric(sample))
}

func (p *process) exactMetric(sample string) float64 {
	p.t.Helper()
	for line := range strings.Lines(get(p.t, p.Admin, "/metrics", "").body) {
		if text, ok := strings.CutPrefix(line, "gossiplimit_"+sample+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			must(p.t, err)
			return value
		}
	}
	p.t.Fatalf("there is no metric %s", sample)
	return 0
}

// cluster is how a test's nodes are started.
type cluster struct {
	t       *testing.T
	program string
	flags   []string
}

// trusting makes the test a trusted gateway, as forward-auth needs, unless the policy says whom to trust.
func trusting(policy string) string {
	if strings.Contains(policy, "clients:") {
		return policy
	}
	return policy + "\nclients: {trusted_proxies: [127.0.0.1]}\n"
}

// newCluster picks a name of its own, since a dead node's port may pass to a stranger.
func newCluster(t *testing.T, policy string, flags ...string) *cluster {
	return &cluster{t, binary, append([]string{
		"-policy", writeFile(t, t.TempDir(), "policy.yaml", trusting(policy)), "-cluster-name", rand.Text(),
	}, flags...)}
}

// of starts nodes of the same cluster with another program.
func (c *cluster) of(program string) *cluster { return &cluster{c.t, program, c.flags} }

func (c *cluster) join(seeds []*process, flags ...string) *process {
	c.t.Helper()
	flags = slices.Concat(c.flags, flags)
	for _, seed := range seeds {
		flags = append(flags, "-gossip-join", seed.Gossip)
	}
	p := serve(c.t, c.program, flags...)
	await(c.t, "/readyz", http.StatusOK, func() int { return get(c.t, p.Admin, "/readyz", "").status })
	return p
}

func (c *cluster) start(size int) (nodes []*process) {
	c.t.Helper()
	for range size {
		nodes = append(nodes, c.join(nodes[:min(len(nodes), 3)]))
	}
	awaitWhole(c.t, nodes)
	return nodes
}

// awaitWhole waits until the nodes see one another and no one else.
func awaitWhole(t *testing.T, nodes []*process) {
	t.Helper()
	for _, p := range nodes {
		for _, gauge := range []string{"cluster_members", "cluster_reachable_members"} {
			await(t, gauge+" at "+p.Gossip, len(nodes), func() int { return p.metric(gauge) })
		}
	}
}
