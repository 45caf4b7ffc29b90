// Package check validates a policy, and explains what it does with a request.
package check

import (
	"context"
	"errors"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const about = `[flags] POLICY [URL]

Validates a policy, lists its limits, and warns of what is probably not meant.
Given a URL, a path or any flag, it explains which limits that request meets.

  gossiplimit check policy.yaml -method POST /login
  echo "$TOKEN" | gossiplimit check policy.yaml -token-file - https://api.example.com/search`

// Run runs the subcommand. Warnings do not make it fail.
func Run(_ context.Context, args []string, std cli.IO) error {
	fs := cli.Flags("check", about)
	var q question
	q.register(fs)
	rest, err := cli.Parse(fs, args, std)
	switch {
	case err != nil:
		return err
	case len(rest) == 0:
		return cli.Usage(errors.New("give the policy file"))
	case len(rest) > 2:
		return cli.Usage(errors.New("give one policy file, and at most one URL"))
	case len(rest) == 2:
		if err := q.setURL(rest[1]); err != nil {
			return cli.Usage(err)
		}
	}
	source, err := policy.Load(rest[0])
	if err != nil {
		return err
	}
	ready, err := compiled.Compile(source)
	if err != nil {
		return err
	}

	var out cli.Page
	if len(rest) == 1 && fs.NFlag() == 0 {
		summarize(&out, source, ready)
	} else {
		req, err := q.request(ready, std)
		if err != nil {
			return err
		}
		if err := explain(&out, source, ready, req); err != nil {
			return err
		}
	}
	for i, warning := range ready.Warnings() {
		if i == 0 {
			out.Line("")
		}
		out.Linef("warning: %s", warning)
	}
	return out.Print(std.Out)
}
