package command

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Replay returns how long replay takes on one simulated node, for a log in the
// combined format with 100 lines a second. Of its 50,000 addresses a few send most.
func Replay(ctx context.Context, binary string, lines int) (time.Duration, error) {
	var log bytes.Buffer
	clients := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, 50_000-1)
	start := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	for i := range lines {
		client, at := clients.Uint64(), start.Add(time.Duration(i/100)*time.Second)
		fmt.Fprintf(&log, "198.18.%d.%d - - [%s] \"GET /items/%d?page=2 HTTP/1.1\" 200 5120 \"https://example.com/items\" \"Mozilla/5.0 (X11; Linux x86_64)\"\n",
			client/256, client%256, at.Format("02/Jan/2006:15:04:05 -0700"), i%1000)
	}
	path := filepath.Join(filepath.Dir(binary), "access.log")
	policy, err := writePolicy(binary, "{name: api, rate: 60/min}")
	if err := errors.Join(err, os.WriteFile(path, log.Bytes(), 0o600)); err != nil {
		return 0, err
	}

	cmd := exec.CommandContext(ctx, binary, "replay", "-policy", policy, "-nodes", "1", "-json", path)
	cmd.Stderr = os.Stderr
	began := time.Now()
	out, err := cmd.Output()
	took := time.Since(began)
	if err != nil {
		return 0, fmt.Errorf("replay: %w", err)
	}
	var summary struct{ Admitted, Refused int }
	if err := json.Unmarshal(out, &summary); err != nil {
		return 0, err
	}
	if decided := summary.Admitted + summary.Refused; decided != lines {
		return 0, fmt.Errorf("replay decided %d of %d lines", decided, lines)
	}
	return took, nil
}
