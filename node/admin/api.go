package admin

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// maxListBody is the size in bytes of the largest list of clients.
const maxListBody = 4 << 20

type api struct{ node *node.Node }

func (a api) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/status", endpoint(a.status))
	mux.Handle("GET /v1/policy", endpoint(a.policy))
	mux.Handle("PUT /v1/policy", endpoint(a.setPolicy))
	mux.Handle("POST /v1/policy/reload", endpoint(a.reloadPolicy))
	mux.Handle("POST /v1/usage", endpoint(jsonapi.WithBody(jsonapi.MaxBody, a.usage)))
	mux.Handle("POST /v1/why", endpoint(jsonapi.WithBody(jsonapi.MaxBody, a.why)))
	mux.Handle("POST /v1/usage/list", endpoint(jsonapi.WithBody(maxListBody, a.usageList)))
	mux.Handle("POST /v1/usage/reset", endpoint(jsonapi.WithBody(jsonapi.MaxBody, a.resetUsage)))
	mux.Handle("POST /v1/top", endpoint(jsonapi.WithBody(jsonapi.MaxBody, a.top)))
	mux.Handle("GET /v1/overrides", endpoint(a.overrides))
	mux.Handle("POST /v1/overrides", endpoint(jsonapi.WithBody(jsonapi.MaxBody, a.setOverride)))
	mux.Handle("DELETE /v1/overrides/{id}", endpoint(a.removeOverride))
	return mux
}

// endpoint indents its answers, since people read them.
func endpoint[Answer any](route jsonapi.Route[Answer]) http.Handler {
	return jsonapi.Serve("  ", route)
}

func (a api) status(http.ResponseWriter, *http.Request) (node.Status, error) {
	return a.node.Status(), nil
}

type policyAnswer struct {
	node.PolicyInfo
	// Text is YAML, with a digest in place of each token.
	Text string `json:"policy"`
}

func answerPolicy(w http.ResponseWriter, info node.PolicyInfo) policyAnswer {
	w.Header().Set("ETag", strconv.Quote(info.Version))
	return policyAnswer{PolicyInfo: info, Text: string(info.Policy.Marshal())}
}

func (a api) policy(w http.ResponseWriter, _ *http.Request) (policyAnswer, error) {
	return answerPolicy(w, a.node.PolicyInfo()), nil
}

func (a api) setPolicy(w http.ResponseWriter, r *http.Request) (policyAnswer, error) {
	version, err := expectedVersion(r)
	if err != nil {
		return policyAnswer{}, err
	}
	data, err := jsonapi.ReadBody(w, r, policy.MaxSize)
	if err != nil {
		return policyAnswer{}, err
	}
	p, err := policy.Parse(data)
	if err != nil {
		if len(data) > 0 && !strings.Contains(string(data), "\n") && r.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
			err = errors.Join(err, errors.New("the body is one line: curl -d @FILE drops line ends, and --data-binary keeps them"))
		}
		return policyAnswer{}, err
	}
	info, err := a.node.SetPolicy(p, version)
	if err != nil {
		return policyAnswer{}, err
	}
	return answerPolicy(w, info), nil
}

// expectedVersion returns the version of If-Match, or "" if any will do.
func expectedVersion(r *http.Request) (string, error) {
	values := r.Header.Values("If-Match")
	if len(values) == 0 || values[0] == "*" {
		return "", nil
	}
	// A proxy that compresses answers marks their tags as weak.
	version := strings.Trim(strings.TrimPrefix(values[0], "W/"), `"`)
	if version == "" || len(values) > 1 || strings.Contains(version, ",") {
		return "", errors.New("If-Match takes one version, as GET /v1/policy gives it")
	}
	return version, nil
}

func (a api) reloadPolicy(w http.ResponseWriter, _ *http.Request) (policyAnswer, error) {
	if err := a.node.ReloadPolicy(); err != nil {
		return policyAnswer{}, err
	}
	return answerPolicy(w, a.node.PolicyInfo()), nil
}
