package replay

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

// decision is a line of the -decisions file.
type decision struct {
	Line       int       `json:"line"`
	Allowed    bool      `json:"allowed"`
	Reason     string    `json:"reason"`
	Limit      string    `json:"limit,omitempty"`
	RetryAfter float64   `json:"retry_after_seconds,omitempty"`
	Delay      float64   `json:"delay_seconds,omitempty"`
	Shadowed   []string  `json:"shadow_refused,omitempty"`
	Time       time.Time `json:"time"`
	Client     string    `json:"client"`
}

// checkDecisionsPath refuses, before any work is done, a path that cannot be
// written or that is an input under any name.
func checkDecisionsPath(opts *options, log io.Reader) error {
	if opts.decisions == "" {
		return nil
	}
	target, err := os.Stat(opts.decisions)
	if errors.Is(err, os.ErrNotExist) {
		if _, err = os.Stat(filepath.Dir(opts.decisions)); err == nil {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("-decisions: %w", err)
	}
	policyFile, err := os.Stat(opts.policy)
	switch {
	case err != nil:
		return err
	case target.IsDir():
		return cli.Usage(errors.New("-decisions names a folder; give a file"))
	case os.SameFile(target, stat(log)):
		return cli.Usage(errors.New("-decisions would overwrite the log; give another file"))
	case os.SameFile(target, policyFile):
		return cli.Usage(errors.New("-decisions would overwrite the policy; give another file"))
	}
	return nil
}

// writeDecisions writes in the order of the log's lines.
func (r *replay) writeDecisions(path string) error {
	entries := r.log.Entries
	order := make([]int, len(entries))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return entries[a].Line - entries[b].Line })

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer := bufio.NewWriterSize(file, 1<<16)
	encoder := json.NewEncoder(buffer)
	for _, i := range order {
		v := r.verdicts[i]
		d := decision{
			Line: entries[i].Line, Allowed: !v.refused, Reason: v.reason.String(), Limit: v.limit,
			Shadowed: r.shadowsRefusing(i), Time: entries[i].Time, Client: r.senders[i].client.label(),
		}
		if v.refused {
			d.RetryAfter = v.wait.Seconds()
		} else {
			d.Delay = v.wait.Seconds()
		}
		if err := encoder.Encode(&d); err != nil {
			return err
		}
	}
	return errors.Join(buffer.Flush(), file.Close())
}
