//go:build e2e && unix

// Package e2e tests the built binary, as real processes on loopback. The tests run
// one at a time, since their figures depend on having the cores.
package e2e

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const module = "github.com/gossiplimit/gossiplimit"

// patience is reached only by a test that fails.
const patience = 90 * time.Second

// Set once, by TestMain.
var checkout, binary string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if checkout, err = filepath.Abs("../../.."); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "gossiplimit-e2e")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "gossiplimit")
	if out, err := exec.CommandContext(context.Background(), "go", "build", "-o", binary, "..").CombinedOutput(); err != nil {
		return fmt.Errorf("building the binary: %w\n%s", err, out)
	}
	m.Run()
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await polls until get returns want.
func await[T comparable](t *testing.T, what string, want T, get func() T) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		got := get()
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: still %v after %v, want %v", what, got, patience, want)
		}
	}
}

// run runs a program to its end, and returns its output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func writeFile(t *testing.T, dir, name, text string) (path string) {
	t.Helper()
	path = filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func since(t time.Time) time.Duration { return time.Since(t).Round(time.Millisecond) }
