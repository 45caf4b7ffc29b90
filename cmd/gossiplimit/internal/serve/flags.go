package serve

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/peterbourgon/ff/v3"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
)

const about = `-policy FILE [flags]

Runs a node. With -upstream it is a limiting reverse proxy. Without, it answers
each request 200 or 429, for a gateway's forward-auth. With -api-listen, programs
in any language can ask it for decisions.

Each flag can also be set in the environment: -gossip-join is GOSSIPLIMIT_GOSSIP_JOIN.`

// defaultListen is a variable so that the image can set another as it links. One in the
// environment would count as asked for.
var defaultListen = "127.0.0.1:8080"

// defaultMaxWait is under the timeout of the sample gateways, after which they let a request pass.
const defaultMaxWait = 500 * time.Millisecond

type config struct {
	node node.Config

	listen, admin, envoyListen  string
	apiListen, apiTokenFile     string
	notifyURL, notifySecretFile string
	gatewayHeaders              gatewayHeaders
	schemes                     []string
	adminTokenFile              string
	upstreamText                string
	upstream                    *url.URL // nil for forward-auth
	rewriteHost                 bool
	upgrades, corsOrigins       []string
	refuseStatus                int
	maxWait                     time.Duration
	plansDSNFile, plansQuery    string
	stateDSNFile                string
	drainDelay                  time.Duration
	shutdownTimeout             time.Duration
	logLevel                    slog.Level
	logJSON                     bool
}

func (c *config) flags() *flag.FlagSet {
	fs := cli.Flags("serve", about)
	c.node.RegisterFlags(fs)
	fs.StringVar(&c.listen, "listen", defaultListen, "`address` for the requests to limit")
	fs.StringVar(&c.upstreamText, "upstream", "", "`URL` to pass admitted requests to; without it, answer a gateway's forward-auth")
	fs.BoolVar(&c.rewriteHost, "rewrite-host", false, "send the upstream its own name as Host, in place of the client's")
	fs.Func("allow-upgrade", "`protocols` that a connection may switch to although they carry requests, such as h2c, with commas between; no limit applies inside them", addTo(&c.upgrades))
	fs.Func("cors-origins", "`origins` of pages whose preflights are free and that may read refusals, with commas between, or *", c.addOrigins)
	fs.DurationVar(&c.maxWait, "max-wait", defaultMaxWait, "longest `time` that forward-auth keeps a request in a leaky bucket, or 0 for no cap; keep it under the gateway's timeout")
	fs.IntVar(&c.refuseStatus, "refuse-status", 0, "forward-auth's `status` in place of 429 and 503; nginx needs 403")
	fs.StringVar(&c.admin, "admin", "", "`address` for /metrics, /healthz, /readyz and the admin API; off if empty")
	fs.StringVar(&c.adminTokenFile, "admin-token-file", "", "`file` with the admin API's bearer token; the API is off without one")
	fs.StringVar(&c.envoyListen, "envoy-listen", "", "`address` for Envoy's rate limit service, over gRPC; off if empty")
	fs.StringVar(&c.apiListen, "api-listen", "", "`address` for the HTTP API that checks and finishes requests; off if empty")
	fs.StringVar(&c.apiTokenFile, "api-token-file", "", "`file` with the HTTP API's bearer token")
	fs.Func("gateway-headers", "`headers` in which a trusted gateway vouches for a request, as in client=X-User,attr:model=X-Model", c.gatewayHeaders.add)
	fs.Func("auth-schemes", "`spellings` of the authentication schemes in your tokens, such as MyScheme, with commas between", addTo(&c.schemes))
	fs.StringVar(&c.notifyURL, "notify-url", "", "`URL` to post to when a client's usage crosses a limit's notify_at")
	fs.StringVar(&c.notifySecretFile, "notify-secret-file", "", "`file` with the whsec_ secrets that sign the posts to -notify-url, one a line")
	fs.StringVar(&c.plansDSNFile, "plans-dsn-file", "", "`file` with the DSN of a PostgreSQL database that knows tokens' plans")
	fs.StringVar(&c.plansQuery, "plans-query", "", "`SQL` that selects the plan, or the client and plan, of the token whose SHA-256 is $1")
	fs.StringVar(&c.stateDSNFile, "state-dsn-file", "", "`file` with the DSN of a PostgreSQL database that keeps budgets, bans, overrides and the policy")
	fs.DurationVar(&c.drainDelay, "drain-delay", 0, "`time` to go on serving after a stop signal, while /readyz fails")
	fs.DurationVar(&c.shutdownTimeout, "shutdown-timeout", 15*time.Second, "longest `time` that requests in flight get to finish at a stop")
	fs.TextVar(&c.logLevel, "log-level", slog.LevelInfo, "lowest `level` to log: debug, info, warn or error")
	fs.BoolVar(&c.logJSON, "log-json", false, "log JSON Lines in place of text")
	return fs
}

// addTo sets a flag that takes a list, and may be repeated.
func addTo(items *[]string) func(string) error {
	return func(list string) error {
		*items = append(*items, splitList(list)...)
		return nil
	}
}

func (c *config) addOrigins(list string) error {
	for _, text := range splitList(list) {
		origin, err := adapter.ParseOrigin(text)
		if err != nil {
			return err
		}
		c.corsOrigins = append(c.corsOrigins, origin)
	}
	return nil
}

// splitList cuts a list at its commas and spaces.
func splitList(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

func parse(args []string, std cli.IO) (*config, error) {
	c := new(config)
	fs := c.flags()
	if err := cli.ParseFlags(fs, args, std); err != nil {
		return nil, err
	}
	// The environment fills in the flags that the command line has left unset.
	if err := ff.Parse(fs, nil, ff.WithEnvVarPrefix("GOSSIPLIMIT")); err != nil {
		return nil, cli.Usage(err)
	}
	// A node that is there for its API or for Envoy opens no second port unasked.
	if c.servesCalls() && c.upstreamText == "" && !cli.Given(fs, "listen") {
		c.listen = ""
	}
	if err := c.validate(); err != nil {
		return nil, cli.Usage(err)
	}
	return c, nil
}

func (c *config) validate() (err error) {
	switch {
	case c.node.PolicyFile == "" && c.node.Policy == nil && !c.node.Local:
		return errors.New("no policy: give a file with -policy, or -call-site-limits if requests give their own limits")
	case (c.apiListen == "") != (c.apiTokenFile == ""):
		return errors.New("give both -api-listen and -api-token-file, or neither")
	case c.notifyURL != "" && webURL(c.notifyURL) == nil:
		return errors.New("-notify-url is not an http or https URL: give one such as https://billing.example.com/notices")
	case c.notifySecretFile != "" && c.notifyURL == "":
		return errors.New("-notify-secret-file needs -notify-url")
	case c.listen == "" && c.servesCalls() && c.setsUpGateway():
		return errors.New("with -api-listen or -envoy-listen, the flags for a gateway or a proxy need -listen")
	case c.listen == "" && !c.servesCalls():
		return errors.New("-listen is empty: give an address, such as 127.0.0.1:8080")
	case c.refuseStatus != 0 && (c.refuseStatus < 400 || c.refuseStatus > 599):
		return fmt.Errorf("-refuse-status is %d: give 400 to 599, such as 403 for nginx", c.refuseStatus)
	case c.refuseStatus != 0 && c.upstreamText != "":
		return errors.New("-refuse-status is for forward-auth: leave out either it or -upstream")
	case c.rewriteHost && c.upstreamText == "":
		return errors.New("-rewrite-host needs -upstream")
	case len(c.upgrades) > 0 && c.upstreamText == "":
		return errors.New("-allow-upgrade needs -upstream")
	case c.maxWait != defaultMaxWait && c.upstreamText != "":
		return errors.New("-max-wait is for forward-auth: leave out either it or -upstream")
	case c.maxWait < 0:
		return errors.New("-max-wait cannot be negative")
	case c.adminTokenFile != "" && c.admin == "":
		return errors.New("-admin-token-file needs -admin, the address of the admin API")
	case (c.plansDSNFile == "") != (c.plansQuery == ""):
		return errors.New("give both -plans-dsn-file and -plans-query, or neither")
	case c.drainDelay < 0 || c.shutdownTimeout < 0:
		return errors.New("-drain-delay and -shutdown-timeout cannot be negative")
	case c.upstreamText != "":
		c.upstream, err = parseUpstream(c.upstreamText)
	}
	return err
}

// acceptPolicy refuses a policy that would only seem to work under these flags.
func (c *config) acceptPolicy(p *compiled.Policy) error {
	switch {
	case c.upstream != nil:
		return nil
	case c.listen != "" && !p.TrustsProxies():
		return errors.New("forward-auth trusts no gateway, so all clients would share a counter and no route would match: " +
			"list the gateway in the policy, as in clients: {trusted_proxies: [127.0.0.1]}, or give -upstream to run as a proxy")
	case c.apiListen != "":
		return nil
	}
	// Nothing on this node sees a request end.
	const remedy = "give -upstream to run as a proxy, or -api-listen for the HTTP API, or remove the limit"
	for _, l := range p.Limits {
		switch {
		case l.Algorithm == bucket.Concurrency:
			return fmt.Errorf("limit %q has concurrency, and forward-auth cannot see a request end: %s", l.Name, remedy)
		case l.WatchesStatus():
			return fmt.Errorf("limit %q has count_status or reset_status, and forward-auth cannot see a response: %s", l.Name, remedy)
		}
	}
	return nil
}

// mode names what the node is chiefly there for.
func (c *config) mode() string {
	switch {
	case c.upstream != nil:
		return "proxy"
	case c.listen != "":
		return "forward-auth"
	case c.apiListen != "":
		return "api"
	}
	return "envoy"
}

func (c *config) servesCalls() bool { return c.apiListen != "" || c.envoyListen != "" }

func (c *config) setsUpGateway() bool {
	return c.upstreamText != "" || c.refuseStatus != 0 || c.maxWait != defaultMaxWait || len(c.gatewayHeaders)+len(c.corsOrigins) > 0
}

// webURL returns nil unless text is an http or https URL.
func webURL(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil
	}
	return u
}

// parseUpstream does not repeat the text in an error, since it may hold a secret.
func parseUpstream(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	switch u := webURL(text); {
	case u == nil:
		return nil, errors.New("-upstream is not an http or https URL: give one such as http://127.0.0.1:3000")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("-upstream has a user, a query or a fragment: give only the scheme, the host and any path")
	default:
		return u, nil
	}
}

func (c *config) logger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: c.logLevel}
	if c.logJSON {
		return slog.New(slog.NewJSONHandler(w, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}
