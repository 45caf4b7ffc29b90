package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gossiplimit/gossiplimit/bench"
	"github.com/gossiplimit/gossiplimit/bench/peers/shared"
)

const (
	zones       = 3
	zoneBytes   = "B a check between zones"
	withZone    = shared.Ours + " -zone"
	lastRelease = "last release"
)

func (s scale) zoneJobs(release string) []job {
	t := bench.Traffic{Nodes: s.Throughput.Nodes, Keys: s.Throughput.Keys, Rate: s.Throughput.Rate}
	column := func(name string, perCheck func(context.Context) (float64, error)) job {
		return job{"zones", name, 1, func(ctx context.Context) ([]bench.Figure, error) {
			bytes, err := perCheck(ctx)
			perSecond := bytes * float64(t.Rate)
			return []bench.Figure{
				{Name: zoneBytes, Value: bytes},
				{Name: "MB/s between zones", Value: perSecond / 1e6},
				{Name: "TB in 30 days", Value: perSecond * 30 * 24 * 3600 / 1e12},
			}, err
		}}
	}
	jobs := []job{
		column(withZone, func(context.Context) (float64, error) { return t.BetweenZones(true) }),
		column("without -zone", func(context.Context) (float64, error) { return t.BetweenZones(false) }),
		column(shared.Redis, func(ctx context.Context) (float64, error) {
			bytes, err := shared.RedisBytes(ctx)
			return bytes * float64(elsewhere(t.Nodes, 0)) / float64(t.Nodes), err
		}),
	}
	if release != "" {
		jobs = append(jobs, column(lastRelease, func(ctx context.Context) (float64, error) { return releaseBytes(ctx, release, t) }))
	}
	return jobs
}

// elsewhere returns how many of the nodes are not in the zone of that one.
func elsewhere(nodes, number int) int { return nodes - (nodes+zones-1-number%zones)/zones }

// releaseProgram prints what a node of the release sends each second.
const releaseProgram = `package main

import (
	"fmt"
	"log"

	"github.com/gossiplimit/gossiplimit/bench"
)

func main() {
	bytes, _, err := %#v.Run()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(bytes)
}
`

// releaseBytes runs the load in a release's own simulator, and returns a check's bytes
// between zones. The release knows no zones, and sends the same to every peer.
func releaseBytes(ctx context.Context, release string, t bench.Traffic) (float64, error) {
	dir, err := os.MkdirTemp("", "release")
	if err != nil {
		return 0, err
	}
	archive, program := filepath.Join(dir, "release.tar"), filepath.Join(dir, "traffic.go")
	if err := os.WriteFile(program, fmt.Appendf(nil, releaseProgram, t), 0o600); err != nil {
		return 0, err
	}
	var out []byte
	for _, args := range [][]string{
		{"git", "-C", root, "archive", "-o", archive, release},
		{"tar", "-C", dir, "-xf", archive},
		{"go", "run", "-C", dir, "-trimpath", program},
	} {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Stderr = os.Stderr
		if out, err = cmd.Output(); err != nil {
			return 0, fmt.Errorf("%s: %w", args[0], err)
		}
	}
	perNode, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	crossing := 0
	for number := range t.Nodes {
		crossing += elsewhere(t.Nodes, number)
	}
	return perNode / float64(t.Nodes-1) * float64(crossing) / float64(t.Rate), err
}
