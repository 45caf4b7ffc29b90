package operate

import (
	"context"
	"strings"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/adminapi"
)

const aboutTop = `[flags]

Shows the clients that have used most of each limit in the whole cluster, heaviest first,
and what they have left. Any node will do for -admin. It and -admin-token-file default to
GOSSIPLIMIT_ADMIN and GOSSIPLIMIT_ADMIN_TOKEN_FILE.`

// Top runs the subcommand.
func Top(ctx context.Context, args []string, std cli.IO) error {
	c := newClusterCommand("top", aboutTop, std)
	n := c.flags.Int("n", adminapi.UsualTop, "`number` of clients to show under each limit, up to 1,000")
	if err := cli.ParseFlags(c.flags, args, std); err != nil {
		return err
	}
	return call(ctx, c, "POST v1/top", adminapi.TopBody{Limit: c.target.Limit, N: n}, showTop)
}

func showTop(p *cli.Page, a *adminapi.UsageAnswer) {
	if len(a.Usage) == 0 {
		p.Line("No client has used anything.")
	}
	var rows [][]string
	for i := range a.Usage {
		rows = append(rows, usageRow(&a.Usage[i]))
	}
	p.Table(counterHeading("LIMIT"), rows)
	showGaps(p, a)
	if len(a.Unanswered) > 0 {
		note(p, "No answer from "+strings.Join(a.Unanswered, ", ")+". A client that only they have served is shown as unknown.")
	}
}
