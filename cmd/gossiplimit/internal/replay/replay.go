// Package replay is the replay subcommand.
package replay

import (
	"context"
	"errors"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

// Run runs the subcommand.
func Run(context.Context, []string, cli.IO) error { return errors.New("not built yet") }
