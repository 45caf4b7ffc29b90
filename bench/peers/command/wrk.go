package command

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// wrk loads a server from one thread with 32 connections, and returns its requests a second.
func wrk(ctx context.Context, url string, d time.Duration, flags ...string) (float64, error) {
	args := slices.Concat(flags, []string{"-t1", "-c32", fmt.Sprintf("-d%.0fs", max(1, d.Seconds())), url})
	out, err := exec.CommandContext(ctx, "wrk", args...).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("wrk: %w\n%s", err, out)
	}
	rate := regexp.MustCompile(`Requests/sec:\s+([\d.]+)`).FindSubmatch(out)
	if rate == nil || regexp.MustCompile(`Non-2xx|Socket errors`).Match(out) {
		return 0, fmt.Errorf("wrk saw requests fail:\n%s", out)
	}
	return strconv.ParseFloat(string(rate[1]), 64)
}
