// Package command measures the gossiplimit binary: serve under wrk, and replay.
package command

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Build builds the binary of the checkout at root into dir, and returns its path.
func Build(ctx context.Context, root, dir string) (string, error) {
	binary := filepath.Join(dir, "gossiplimit")
	if out, err := exec.CommandContext(ctx, "go", "build", "-C", root, "-o", binary, "./cmd/gossiplimit").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building gossiplimit: %w\n%s", err, out)
	}
	return binary, nil
}

// writePolicy writes a policy of one limit beside the binary.
func writePolicy(binary, limit string) (string, error) {
	path := filepath.Join(filepath.Dir(binary), "policy.yaml")
	return path, os.WriteFile(path, []byte("limits: ["+limit+"]\n"), 0o600)
}
