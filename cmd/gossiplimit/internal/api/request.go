package api

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// checkBody is a node.Request as JSON.
type checkBody struct {
	Limits      []string                 `json:"limits"`
	Also        []string                 `json:"also"`
	Method      string                   `json:"method"`
	Host        string                   `json:"host"`
	Path        string                   `json:"path"`
	Query       string                   `json:"query"`
	Key         string                   `json:"key"`
	Client      string                   `json:"client"`
	Token       string                   `json:"token"`
	TokenDigest string                   `json:"token_digest"`
	Addr        string                   `json:"addr"`
	Header      entries[string]          `json:"headers"`
	Attrs       entries[string]          `json:"attrs"`
	Terms       entries[json.RawMessage] `json:"terms"`
	Plan        string                   `json:"plan"`
	Cost        *int64                   `json:"cost"`
	Priority    string                   `json:"priority"`

	DefaultRates entries[string] `json:"default_rates"`
}

// read fills in a request from the body, under a policy.
func (b *checkBody) read(p *compiled.Policy, req *node.Request) error {
	*req = node.Request{
		Limits: b.Limits, Also: b.Also, Method: b.Method, Host: b.Host, Key: b.Key, Client: b.Client, Plan: b.Plan, Attrs: b.Attrs,
	}
	path, query, _ := strings.Cut(b.Path, "?")
	req.Path = path
	req.Query = cmp.Or(strings.TrimPrefix(b.Query, "?"), query)
	switch {
	case len(b.Limits) > maxEntries:
		return tooMany("limits")
	case len(b.Also) > maxEntries:
		return tooMany("also")
	case len(b.Attrs) > maxEntries:
		return tooMany("attrs")
	case len(b.Terms) > maxEntries:
		return tooMany("terms")
	case len(b.DefaultRates) > maxEntries:
		return tooMany("default_rates")
	case path != "" && path[0] != '/':
		return jsonapi.Invalid("path", "expected a path that begins with /, and no scheme or host")
	case b.Cost != nil && *b.Cost < 0:
		return jsonapi.Invalid("cost", "it cannot be negative")
	case b.Cost != nil:
		req.Cost = cmp.Or(*b.Cost, node.NoCost)
	}
	if b.Priority != "" {
		if err := req.Priority.UnmarshalText([]byte(b.Priority)); err != nil {
			return jsonapi.Invalid("priority", err.Error())
		}
	}
	if err := b.readSender(p, req); err != nil {
		return err
	}
	var err error
	if req.DefaultRates, err = parseEach(b.DefaultRates, policy.ParseRate, defaultRateField); err != nil {
		return err
	}
	if req.Terms, err = parseEach(b.Terms, parseTerms, termsField); err != nil {
		return err
	}
	nameUnlisted(p, req, req.Terms)
	nameUnlisted(p, req, req.DefaultRates)
	slices.Sort(req.Also[len(b.Also):]) // the headers list limits in this order
	return nil
}

// readSender reads the address, the headers and the token. Its errors repeat no value.
func (b *checkBody) readSender(p *compiled.Policy, req *node.Request) error {
	if b.Addr != "" {
		req.Addr = adapter.ParsePeer(strings.TrimSpace(b.Addr))
		if !req.Addr.IsValid() {
			return jsonapi.Invalid("addr", "expected one IP address, with or without a port")
		}
	}
	if b.TokenDigest != "" {
		raw, err := hex.DecodeString(strings.TrimPrefix(b.TokenDigest, "sha256:"))
		if err != nil || len(raw) != len(policy.TokenDigest{}) {
			return jsonapi.Invalid("token_digest", "expected the token's SHA-256, as 64 hex digits")
		}
		req.TokenDigest = (*policy.TokenDigest)(raw)
	}
	if len(b.Header) > 0 || b.Host != "" && p.CountsByHostHeader {
		header := make(http.Header, len(b.Header)+1)
		for name, value := range b.Header {
			header.Set(name, value)
		}
		req.Header = header
		req.Host = cmp.Or(b.Host, header.Get("Host"))
		header.Set("Host", routing.CleanHost(req.Host)) // or each spelling would have a counter
	}
	if token := cmp.Or(b.Token, http.Header(req.Header).Get(p.Clients.TokenHeader)); token != "" {
		req.Token = scheme.Token(token)
	}
	return nil
}

// nameUnlisted names each limit that only the request describes, which would otherwise not apply.
func nameUnlisted[T policy.Terms | policy.Rate](p *compiled.Policy, req *node.Request, given map[string]T) {
	for name := range given {
		if _, listed := p.LimitNamed(name); !listed {
			req.Also = append(req.Also, name)
		}
	}
}

// parseEach parses an object's entries, which are by the name of a limit. An empty one gives nil.
func parseEach[Text, T any](texts entries[Text], parse func(Text) (T, error), field func(limit string) string) (map[string]T, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	values := make(map[string]T, len(texts))
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		value, err := parse(texts[name])
		if err != nil {
			return nil, jsonapi.Invalid(field(name), err.Error())
		}
		values[name] = value
	}
	return values, nil
}

func parseTerms(text json.RawMessage) (terms policy.Terms, err error) {
	err = json.Unmarshal(text, &terms)
	return terms, err
}

func termsField(limit string) string { return fmt.Sprintf("terms.%.64s", limit) }

func defaultRateField(limit string) string { return fmt.Sprintf("default_rates.%.64s", limit) }
