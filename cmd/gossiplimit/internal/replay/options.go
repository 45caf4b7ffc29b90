package replay

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/accesslog"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/node"
)

const (
	stdin    = "-"
	maxNodes = 200
)

const about = `-policy FILE [flags] [LOG]

Runs an access log through a simulated cluster, and reports whom the policy would
have refused and which limits would have refused no one. LOG is plain or gzipped,
in the common, combined or JSON Lines format, or the default one of AWS ALB, ELB
or CloudFront, Envoy, Istio or HAProxy. Without it, or with -, standard input is
read.`

type options struct {
	policy, log, decisions string
	nodes, top             int
	seed                   uint64
	json                   bool
	spare                  percent
	node                   node.Config // for its sync interval and hold
	read                   accesslog.Options
}

func parseOptions(args []string, std cli.IO) (*options, error) {
	o := &options{log: stdin, spare: 99}
	fs := cli.Flags("replay", about)
	fs.StringVar(&o.policy, "policy", "", "the policy `file` to try")
	fs.IntVar(&o.nodes, "nodes", 1, "`number` of nodes, which take the requests in turn")
	fs.Uint64Var(&o.seed, "seed", 1, "`seed` of the simulation")
	fs.BoolVar(&o.json, "json", false, "print the report as one JSON object")
	fs.StringVar(&o.decisions, "decisions", "", "write each request's decision to this `file`, as JSON Lines")
	fs.Var(&o.spare, "spare", "suggest the limit that would have spared this `percentage` of clients")
	fs.IntVar(&o.top, "top", 10, "`number` of clients in each list")
	cli.NodeFlags(fs, &o.node, "sync-interval", "max-hold")
	o.read.RegisterFlags(fs)

	rest, err := cli.Parse(fs, args, std)
	if err != nil {
		return nil, err
	}
	if len(rest) > 0 {
		o.log = rest[0]
	}
	switch {
	case o.policy == "":
		err = errors.New("give the policy to try, as -policy FILE")
	case len(rest) > 1:
		err = errors.New("give one log; to replay several together, pipe them in with zcat -f")
	case len(rest) == 0 && cli.IsTerminal(std.In):
		err = errors.New("give a log, or pipe one in")
	case o.nodes < 1 || o.nodes > maxNodes:
		err = fmt.Errorf("-nodes must be from 1 to %d", maxNodes)
	case o.top < 0:
		err = errors.New("-top cannot be negative")
	case o.node.SyncInterval < time.Millisecond || o.node.SyncInterval > time.Minute:
		err = errors.New("-sync-interval must be from 1ms to 1m")
	case o.node.MaxHold > time.Minute:
		err = errors.New("-max-hold must be at most 1m")
	case o.decisions == stdin:
		err = errors.New("-decisions needs a file, since the report goes to standard output")
	}
	if err != nil {
		return nil, cli.Usage(err)
	}
	return o, nil
}

// percent is a share above 0 and up to 100.
type percent float64

func (p percent) String() string { return strconv.FormatFloat(float64(p), 'f', -1, 64) + "%" }

func (p *percent) Set(text string) error {
	number, marked := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	switch {
	case err != nil || math.IsNaN(value) || value <= 0 || value > 100:
		return errors.New("give a percentage above 0 and up to 100, such as 99%")
	case !marked && value <= 1:
		return errors.New("that could be a fraction or a percentage; write it with %, such as 99%")
	}
	*p = percent(value)
	return nil
}

// of returns the fewest of n that make up the share.
func (p percent) of(n int) int {
	const rounding = 1e-7 // 99.9% of 1,000 is a hair over 999 as a float
	return max(1, int(math.Ceil(float64(p)*float64(n)/100-rounding)))
}
