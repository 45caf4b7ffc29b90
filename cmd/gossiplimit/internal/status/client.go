package status

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/admin"
)

const (
	patience  = 10 * time.Second
	maxAnswer = 32 << 20
)

// view is one look at a node.
type view struct {
	At time.Time `json:"at"`
	// Partial says that it comes from the metrics, for want of a token.
	Partial bool `json:"partial"`
	node.Status
	// The cluster in sum, which is all that the metrics tell of members.
	MemberCount         int     `json:"member_count"`
	SlowestTripSeconds  float64 `json:"slowest_round_trip_seconds"`
	WorstSyncLagSeconds float64 `json:"worst_sync_lag_seconds"`
}

type client struct {
	base      *url.URL
	tokenFile string
	http      *http.Client
}

func newClient(address, tokenFile string) (*client, error) {
	base, err := baseURL(address)
	if err != nil {
		return nil, cli.Usage(err)
	}
	return &client{base: base, tokenFile: tokenFile, http: &http.Client{
		Timeout: patience,
		// The token is for the address that was given.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// baseURL also takes an address as serve's -admin does, where no host means all.
func baseURL(address string) (*url.URL, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.Trim(u.Host, "0123456789") == "" {
		return nil, errors.New("-admin: expected host:port or a URL, such as 127.0.0.1:9090")
	}
	if host := u.Hostname(); host == "" || net.ParseIP(host).IsUnspecified() {
		u.Host = net.JoinHostPort("localhost", u.Port())
	}
	u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/metrics"), "/v1/status")
	return u, nil
}

func (c *client) view(ctx context.Context) (*view, error) {
	if c.tokenFile == "" {
		body, err := c.get(ctx, "metrics", "")
		if err != nil {
			return nil, err
		}
		return fromMetrics(bytes.NewReader(body))
	}
	token, err := admin.ReadToken(c.tokenFile)
	if err != nil {
		return nil, err
	}
	body, err := c.get(ctx, "v1/status", token)
	if err != nil {
		return nil, err
	}
	v := &view{At: time.Now()}
	if err := json.Unmarshal(body, &v.Status); err != nil || len(v.Members) == 0 {
		return nil, errors.New("the answer is not a node's status; " + wrongAddress)
	}
	v.MemberCount = len(v.Members)
	for _, m := range v.Members {
		v.SlowestTripSeconds = max(v.SlowestTripSeconds, m.RoundTripSeconds)
		v.WorstSyncLagSeconds = max(v.WorstSyncLagSeconds, m.SyncLagSeconds)
	}
	return v, nil
}

const wrongAddress = "is -admin the node's admin address, and not the one it serves clients on?"

func (c *client) get(ctx context.Context, path, token string) ([]byte, error) {
	u := c.base.JoinPath(path)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w; is the node running, with this address as its -admin?", err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil || resp.StatusCode == http.StatusOK {
		return body, err
	}
	answer := struct{ Error string }{Error: wrongAddress}
	_ = json.Unmarshal(body, &answer) // some other server's answer keeps the question
	if resp.StatusCode == http.StatusUnauthorized && token != "" {
		answer.Error = "the token in -admin-token-file is not the node's"
	}
	return nil, fmt.Errorf("%s answered %d: %s", u.Redacted(), resp.StatusCode, escape(answer.Error))
}
