// Package operate is the subcommands with which an operator looks into the clients of a
// running cluster, and changes how one is treated.
package operate

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"net/netip"
	"strings"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/adminclient"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/adminapi"
)

const aboutClients = `

CLIENT is a client's name, or an address. In its place, -token-file names a token and
-key any other value that a limit counts by. Any node will do for -admin. It and
-admin-token-file default to GOSSIPLIMIT_ADMIN and GOSSIPLIMIT_ADMIN_TOKEN_FILE.`

func (c *command) namesClient() bool { return c.target != adminapi.Target{Limit: c.target.Limit} }

var errNoClient = errors.New("name a client or an address, or give -token-file or -key")

// command is what the subcommands share.
type command struct {
	std    cli.IO
	flags  *flag.FlagSet
	admin  adminclient.Client
	target adminapi.Target

	tokenFile string
	json      bool
}

func newClusterCommand(name, about string, std cli.IO) *command {
	c := &command{std: std, flags: cli.Flags(name, about)}
	c.admin.Register(c.flags, "`file` with the admin token")
	c.flags.StringVar(&c.target.Limit, "limit", "", "the limit's `name`")
	c.flags.BoolVar(&c.json, "json", false, "print the admin API's answer, as one line of JSON")
	return c
}

// newCommand returns a command that is about one client.
func newCommand(name, about string, std cli.IO) *command {
	c := newClusterCommand(name, about+aboutClients, std)
	c.flags.StringVar(&c.target.Client, "client", "", "the client's `name`, for one that looks like an address")
	c.flags.StringVar(&c.tokenFile, "token-file", "", "`file` with the client's token, or - for standard input")
	c.flags.StringVar(&c.target.Key, "key", "", "the `value` of a key, a header or an attribute that a limit counts by")
	return c
}

func (c *command) parse(args []string) error {
	rest, err := cli.Parse(c.flags, args, c.std)
	switch {
	case err != nil:
		return err
	case len(rest) > 1:
		return cli.Usage(errors.New("it takes one client; put quotes around a name that has spaces"))
	case len(rest) == 0:
	case strings.TrimSpace(rest[0]) == "":
		return cli.Usage(errors.New("the client is empty")) // as from a variable that is not set
	case isAddress(rest[0]):
		c.target.Address = rest[0]
	case c.target.Client != "":
		return cli.Usage(errors.New("give the client's name once"))
	default:
		c.target.Client = rest[0]
	}
	if c.tokenFile != "" {
		c.target.Token, err = c.std.ReadToken(c.tokenFile)
	}
	return err
}

func isAddress(text string) bool {
	_, notAddr := netip.ParseAddr(text)
	_, notPrefix := netip.ParsePrefix(text)
	return notAddr == nil || notPrefix == nil
}

// none is the body of a request that has none.
type none struct{}

// call is ask for a caller that has no more use for the answer.
func call[Body, Answer any](ctx context.Context, c *command, route string, body Body, show func(*cli.Page, *Answer)) error {
	_, err := ask(ctx, c, route, body, show)
	return err
}

// ask sends a request, and prints the answer as JSON or as show writes it.
func ask[Body, Answer any](ctx context.Context, c *command, route string, body Body, show func(*cli.Page, *Answer)) (answer Answer, err error) {
	if err := c.admin.Resolve(); err != nil {
		return answer, err
	}
	if !c.admin.HasToken() {
		return answer, cli.Usage(errors.New("give the file of the node's admin token with -admin-token-file"))
	}
	data, err := json.Marshal(body)
	if err != nil {
		return answer, err
	}
	method, path, _ := strings.Cut(route, " ")
	if data, err = c.admin.Do(ctx, method, path, data); err != nil {
		return answer, err
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, errors.New("the answer is not a node's; " + adminclient.WrongAddress)
	}
	if c.json {
		return answer, cli.PrintJSON(c.std.Out, json.RawMessage(data))
	}
	var p cli.Page
	show(&p, &answer)
	return answer, p.Print(c.std.Out)
}
