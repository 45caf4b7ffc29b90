package check

import (
	"cmp"
	"errors"
	"flag"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
)

// question is the request that the flags describe.
type question struct {
	method, host, path           string
	tokenFile                    string
	client, plan                 string
	peer                         netip.Addr
	headers, limits, also, attrs []string
}

func (q *question) register(fs *flag.FlagSet) {
	fs.StringVar(&q.method, "method", http.MethodGet, "the request's `method`")
	fs.StringVar(&q.host, "host", "", "the request's `host`")
	fs.StringVar(&q.path, "path", "", "the request's `path`, as it is sent (default /)")
	fs.StringVar(&q.tokenFile, "token-file", "", "`file` with the request's token, or - for standard input")
	fs.StringVar(&q.client, "client", "", "the client's `name`, as the application or a plan source would give it")
	fs.StringVar(&q.plan, "plan", "", "the client's `plan`, as the application or a plan source would give it")
	fs.TextVar(&q.peer, "ip", netip.MustParseAddr("198.51.100.1"), "the `address` that the request comes from")
	fs.Func("limit", "the `name` of a limit that the application names, in place of matching the route; may be repeated", appendTo(&q.limits))
	fs.Func("also", "the `name` of a limit that the application names beside those that match; may be repeated", appendTo(&q.also))
	fs.Func("attr", "an `attribute` that the application gives, as name=value; may be repeated", appendTo(&q.attrs))
	// The text is read later, since package flag would repeat a bad one, token and all.
	fs.Func("header", "a request `header`, as \"Name: value\"; may be repeated", appendTo(&q.headers))
}

// appendTo sets a flag that may be repeated.
func appendTo(list *[]string) func(string) error {
	return func(text string) error {
		*list = append(*list, text)
		return nil
	}
}

// setURL keeps the path as it is spelled, which net/url would not.
func (q *question) setURL(text string) error {
	if q.path != "" {
		return errors.New("give either -path or a URL")
	}
	if strings.HasPrefix(text, "/") {
		q.path = text
		return nil
	}
	_, rest, ok := strings.Cut(text, "://")
	if !ok {
		return errors.New("after the policy, give a URL such as https://api.example.com/login, or a path such as /login")
	}
	end := strings.IndexAny(rest+"/", "/?#")
	host := rest[strings.LastIndexByte(rest[:end], '@')+1 : end] // without any user
	q.host = cmp.Or(q.host, host)
	q.path = rest[end:]
	return nil
}

func (q *question) request(p *compiled.Policy, std cli.IO) (node.Request, error) {
	r := &http.Request{Method: strings.ToUpper(q.method), Host: q.host, URL: new(url.URL), Header: http.Header{}, RemoteAddr: q.peer.String()}
	if !q.peer.IsValid() {
		return node.Request{}, cli.Usage(errors.New("-ip is empty: give an address"))
	}
	for _, text := range q.headers {
		name, value, ok := strings.Cut(text, ":")
		name = strings.TrimSpace(name)
		if !ok || name == "" || strings.Contains(name, " ") {
			return node.Request{}, cli.Usage(errors.New(`write -header as "Name: value"`))
		}
		r.Header.Add(name, strings.TrimSpace(value))
	}
	r.Host = cmp.Or(r.Host, r.Header.Get("Host"))
	if q.tokenFile != "" {
		token, err := std.ReadToken(q.tokenFile)
		if err != nil {
			return node.Request{}, err
		}
		r.Header.Set(p.Clients.TokenHeader, token)
	}
	req := adapter.Describe(p, r)
	req.Client, req.Plan = q.client, q.plan
	req.Limits, req.Also = q.limits, q.also
	target, _, _ := strings.Cut(q.path, "#")
	path, query, _ := strings.Cut(target, "?")
	req.Path = "/" + strings.TrimPrefix(path, "/")
	req.Query = query
	req.Attrs = make(map[string]string)
	for _, text := range q.attrs {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return node.Request{}, cli.Usage(errors.New("write -attr as name=value"))
		}
		req.Attrs[name] = value
	}
	return req, nil
}
