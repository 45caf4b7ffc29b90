package serve

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// gatewayHeaders is the headers in which a trusted gateway vouches for a request. Gateways
// pass on whatever their clients send, so no header is believed that the operator has not named.
type gatewayHeaders []gatewayHeader

type gatewayHeader struct {
	// field is client, plan, cost, limits, terms or attr:<name>.
	field string
	name  string
}

const attrPrefix = "attr:"

func (hs *gatewayHeaders) add(list string) error {
	const form = "as in client=X-User; the fields are client, plan, cost, limits, terms and attr:<name>"
	for entry := range strings.SplitSeq(list, ",") {
		field, name, _ := strings.Cut(entry, "=")
		h := gatewayHeader{strings.TrimSpace(field), http.CanonicalHeaderKey(strings.TrimSpace(name))}
		isAttr := strings.HasPrefix(h.field, attrPrefix) && h.field != attrPrefix
		switch {
		case h == gatewayHeader{}:
			continue
		case !isAttr && !slices.Contains([]string{"client", "plan", "cost", "limits", "terms"}, h.field):
			return fmt.Errorf("%q is not a field: write a field and its header, %s", h.field, form)
		case h.name == "" || strings.ContainsAny(h.name, " \t:=;"):
			return fmt.Errorf("%s needs the name of one header, %s", h.field, form)
		case slices.ContainsFunc(*hs, func(other gatewayHeader) bool { return other.field == h.field }):
			return fmt.Errorf("%s is given twice: keep one", h.field)
		}
		*hs = append(*hs, h)
	}
	return nil
}

// has takes a canonical name with no underscore.
func (hs gatewayHeaders) has(name string) bool {
	return slices.ContainsFunc(hs, func(h gatewayHeader) bool { return strings.EqualFold(strings.ReplaceAll(h.name, "_", "-"), name) })
}

// read fills in what a request's headers vouch for, if its peer is trusted.
func (hs gatewayHeaders) read(n *node.Node, r *http.Request, req *node.Request) {
	for _, h := range hs {
		value := strings.TrimSpace(last(r.Header[h.name]))
		if value == "" {
			continue
		}
		if !believed(n, r, "the headers of -gateway-headers") {
			return
		}
		if err := h.fill(req, value); err != nil {
			n.ReportMistake("unreadable_gateway_header", h.name, "ignoring a header of -gateway-headers: "+err.Error())
		}
	}
}

// fill leaves the value out of its errors, since it may be a secret in the wrong header.
func (h gatewayHeader) fill(req *node.Request, value string) error {
	switch h.field {
	case "client":
		req.Client = value
	case "plan":
		req.Plan = value
	case "limits":
		for name := range strings.SplitSeq(value, ",") {
			req.Also = append(req.Also, strings.TrimSpace(name))
		}
	case "cost":
		cost, err := strconv.ParseUint(value, 10, 63)
		if err != nil {
			return errors.New("a cost is a whole number, 0 or more")
		}
		req.Cost = cmp.Or(int64(cost), node.NoCost)
	case "terms":
		var terms map[string]policy.Terms
		if json.Unmarshal([]byte(value), &terms) != nil {
			return errors.New(`terms are JSON such as {"api": {"rate": "600/min"}}`)
		}
		req.Terms = terms
	default:
		if req.Attrs == nil {
			req.Attrs = make(map[string]string)
		}
		req.Attrs[strings.TrimPrefix(h.field, attrPrefix)] = value
	}
	return nil
}
