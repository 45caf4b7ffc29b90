// Package adminclient is how the commands reach a node's admin address.
package adminclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
)

const (
	patience  = 10 * time.Second
	maxAnswer = 256 << 20
)

// WrongAddress is the question to ask of an answer that is not a node's.
const WrongAddress = "is -admin the node's admin address, and not the one it serves clients on?"

// Client calls the node that its flags lead to. Call Register, parse the flags, and call Resolve.
type Client struct {
	address, tokenFile string
	base               *url.URL
}

// Register adds the flags to fs. TokenUsage describes -admin-token-file.
func (c *Client) Register(fs *flag.FlagSet, tokenUsage string) {
	fs.StringVar(&c.address, "admin", "", "a node's admin `address`: a URL, or host:port")
	fs.StringVar(&c.tokenFile, "admin-token-file", "", tokenUsage)
}

// Resolve lets the environment stand in for the flags, and checks the address.
func (c *Client) Resolve() (err error) {
	c.address = cmp.Or(c.address, os.Getenv("GOSSIPLIMIT_ADMIN"))
	c.tokenFile = cmp.Or(c.tokenFile, os.Getenv("GOSSIPLIMIT_ADMIN_TOKEN_FILE"))
	if c.address == "" {
		return cli.Usage(errors.New("give a node's admin address with -admin, such as -admin 127.0.0.1:9090"))
	}
	c.base, err = baseURL(c.address)
	return err
}

// baseURL also takes an address as serve's -admin does, where no host means all.
func baseURL(address string) (*url.URL, error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.Trim(u.Host, "0123456789") == "" {
		return nil, cli.Usage(errors.New("-admin: expected host:port or a URL, such as 127.0.0.1:9090"))
	}
	if host := u.Hostname(); host == "" || net.ParseIP(host).IsUnspecified() {
		u.Host = net.JoinHostPort("localhost", u.Port())
	}
	u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/metrics"), "/v1/status")
	return u, nil
}

// HasToken reports whether a token file was named.
func (c *Client) HasToken() bool { return c.tokenFile != "" }

// Do sends a request, with the token if there is one, and returns the body of a 200.
func (c *Client) Do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	u := c.base.JoinPath(path)
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.HasToken() {
		token, err := jsonapi.ReadToken("-admin-token-file", c.tokenFile)
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", "Bearer "+token)
	}
	req.Close = true // so that a Client needs no closing
	// The token is for the address that was given.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := (&http.Client{Timeout: patience, CheckRedirect: stay}).Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w; is the node running, with this address as its -admin?", err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil || resp.StatusCode == http.StatusOK {
		return answer, err
	}
	return nil, fmt.Errorf("%s answered %d: %s", u.Redacted(), resp.StatusCode, cli.Escape(c.cause(resp.StatusCode, answer)))
}

func (c *Client) cause(status int, answer []byte) string {
	var fault jsonapi.Error
	_ = json.Unmarshal(answer, &fault) // some other server's answer leaves it empty
	switch {
	case status == http.StatusUnauthorized && c.HasToken():
		return "the token in -admin-token-file is not the node's"
	case fault.Cause != "":
		return fault.Cause
	}
	return WrongAddress
}
