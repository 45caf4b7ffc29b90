package shared

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// MemberCommand is the first argument of a process that is to be one node.
const MemberCommand = "member"

// memberSpec tells such a process what to be.
type memberSpec struct {
	Gubernator bool
	Peers      []string
	// The rest is for a node of ours.
	KeyFile      string
	Limit        int
	Window, Hold time.Duration
}

// Member runs one node until ctx ends. It prints the node's address once it is up.
func Member(ctx context.Context, argument string) error {
	var spec memberSpec
	if err := json.Unmarshal([]byte(argument), &spec); err != nil {
		return err
	}
	start := gossipMember
	if spec.Gubernator {
		start = gubernatorMember
	}
	addr, err := start(ctx, spec)
	if err != nil {
		return err
	}
	fmt.Println(addr)
	<-ctx.Done()
	return nil
}

// process is a server that a scenario has started.
type process struct {
	cmd  *exec.Cmd
	addr string
}

func startMember(ctx context.Context, spec memberSpec) (*process, error) {
	self, errSelf := os.Executable()
	argument, err := json.Marshal(spec)
	if err := errors.Join(errSelf, err); err != nil {
		return nil, err
	}
	p := &process{cmd: exec.CommandContext(ctx, self, MemberCommand, string(argument))}
	p.cmd.Stderr = os.Stderr
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		p.kill()
		return nil, fmt.Errorf("reading a member's address: %w", err)
	}
	p.addr = strings.TrimSpace(line)
	return p, nil
}

// kill sends SIGKILL and waits. It does nothing if p is nil or has ended.
func (p *process) kill() {
	if p != nil {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	}
}
