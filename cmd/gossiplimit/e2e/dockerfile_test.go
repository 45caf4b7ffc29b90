//go:build e2e && linux

package e2e

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// TestDockerfileCommands needs no Docker. It runs the build stage's commands on the
// files that .dockerignore lets in, and then the binary in a root with nothing else.
func TestDockerfileCommands(t *testing.T) {
	src := t.TempDir()
	for line := range strings.Lines(readFile(t, checkout, ".dockerignore")) {
		if name, kept := strings.CutPrefix(strings.TrimSpace(line), "!"); kept {
			run(t, checkout, "cp", "-R", name, src)
		}
	}
	for line := range strings.Lines(readFile(t, checkout, "Dockerfile")) {
		if command, ok := strings.CutPrefix(line, "RUN "); ok {
			run(t, src, "sh", "-c", command)
		}
	}
	root := filepath.Join(src, "out")
	program, err := elf.Open(filepath.Join(root, "gossiplimit"))
	must(t, err)
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Fatal("the binary needs a dynamic loader, and the image has none")
	}
	help, _ := exec.CommandContext(t.Context(), filepath.Join(root, "gossiplimit"), "serve", "-h").CombinedOutput()
	if !strings.Contains(string(help), `":8080"`) {
		t.Errorf("-listen is not :8080 by default:\n%s", help)
	}
	if strings.Contains(readFile(t, checkout, "Dockerfile"), "ENV GOSSIPLIMIT_") {
		t.Error("a flag in the environment counts as asked for, so its port would open beside -api-listen")
	}

	if os.Geteuid() != 0 {
		t.Skip("the binary is static; running it in an empty root takes the superuser")
	}
	policy := writeFile(t, root, "policy.yaml", "limits: [{name: api, rate: 5/day, algorithm: fixed-window, timezone: Asia/Tokyo}]")
	must(t, os.Chmod(policy, 0o644))
	check := exec.CommandContext(t.Context(), "/gossiplimit", "check", "/policy.yaml")
	check.Dir, check.Env = "/", []string{}
	check.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: 65532, Gid: 65532}}
	out, err := check.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "Asia/Tokyo") {
		t.Errorf("as user 65532 in an empty root: %v\n%s", err, out)
	}
}
