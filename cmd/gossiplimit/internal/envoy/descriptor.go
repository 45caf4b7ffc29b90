package envoy

import (
	"cmp"
	"math"
	"net/http"
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// descriptor is one of a call's descriptors, read under a policy.
type descriptor struct {
	source *common.RateLimitDescriptor
	req    node.Request
	// keyed says that an entry gives a key to count by.
	keyed bool
	// badAddress says that its remote_address cannot be read.
	badAddress bool
	// charge is chargeIfAdmitted, chargeAlways or empty.
	charge string
	// ownLimitFault says why the limit that it brings is not applied, if it is not.
	ownLimitFault string
}

// readCall reads a call's descriptors. Envoy makes one call for a request, so what
// one descriptor says of the request holds for those that leave it out.
func readCall(p *compiled.Policy, in *rls.RateLimitRequest) []descriptor {
	all := make([]descriptor, len(in.GetDescriptors()))
	var whole node.Request
	for i, source := range in.GetDescriptors() {
		d := &all[i]
		*d = readDescriptor(p, source, in.GetHitsAddend())
		completeOrigin(&whole, &d.req)
		// A client or a plan beside a limit's name may be meant for that limit alone.
		if d.describes() {
			completeIdentity(&whole, &d.req)
		}
	}
	for i := range all {
		completeOrigin(&all[i].req, &whole)
		completeIdentity(&all[i].req, &whole)
		all[i].takeOwnLimit(p)
	}
	shareTerms(all)
	return all
}

func completeOrigin(req, from *node.Request) {
	req.Method = cmp.Or(req.Method, from.Method)
	req.Host = cmp.Or(req.Host, from.Host)
	req.Path = cmp.Or(req.Path, from.Path)
	req.Query = cmp.Or(req.Query, from.Query)
	req.Addr = cmp.Or(req.Addr, from.Addr)
}

func completeIdentity(req, from *node.Request) {
	req.Token = cmp.Or(req.Token, from.Token)
	req.Client = cmp.Or(req.Client, from.Client)
	req.Plan = cmp.Or(req.Plan, from.Plan)
	for name, values := range from.Header {
		addHeader(req, name, values[0])
	}
	for name, value := range from.Attrs {
		addAttr(req, name, value)
	}
}

func addAttr(req *node.Request, name, value string) {
	if req.Attrs == nil {
		req.Attrs = make(map[string]string)
	}
	req.Attrs[name] = cmp.Or(req.Attrs[name], value)
}

// addHeader keeps a header's first value, which is the one that a limit counts by.
func addHeader(req *node.Request, name, value string) {
	if req.Header == nil {
		req.Header = make(http.Header)
	}
	if req.Header[name] == nil {
		req.Header[name] = []string{value}
	}
}

func readDescriptor(p *compiled.Policy, source *common.RateLimitDescriptor, callHits uint32) descriptor {
	d := descriptor{source: source, req: node.Request{Cost: costOf(source, callHits)}}
	var keys []string
	for _, e := range source.GetEntries() {
		key, value := e.GetKey(), e.GetValue()
		if d.fill(key, value) {
			continue
		}
		l, found := p.LimitNamed(value)
		if !namesLimit(key) || !found {
			l, found = p.LimitNamed(key)
			keys = append(keys, value)
		}
		if found {
			d.req.Limits = append(d.req.Limits, l.Name)
		}
	}
	// No header's value holds a NUL, so different lists give different keys.
	d.req.Key = strings.Join(keys, "\x00")
	d.keyed = len(keys) > 0
	if entries := source.GetEntries(); len(entries) == 1 {
		d.nameByPart(p, entries[0])
	}
	return d
}

// nameByPart lets a descriptor that is only one part of the request name the limit that is
// called after that part, as in envoyproxy/ratelimit. An address is left to the limit's by,
// which knows the addresses that are one client.
func (d *descriptor) nameByPart(p *compiled.Policy, e *common.RateLimitDescriptor_Entry) {
	l, found := p.LimitNamed(e.GetKey())
	if !found {
		return
	}
	switch e.GetKey() {
	case "remote_address":
		d.req.Limits = []string{l.Name}
	case "method", "host", "path":
		d.req.Limits = []string{l.Name}
		d.req.Key, _, _ = strings.Cut(e.GetValue(), "?") // or each query would earn an allowance
		d.keyed = true
	}
}

func namesLimit(key string) bool { return key == "limit" || key == "generic_key" }

// costOf returns a descriptor's hits as a request's cost. Only a descriptor can say 0:
// a call's 0 means that it gives none.
func costOf(source *common.RateLimitDescriptor, callHits uint32) int64 {
	own := source.GetHitsAddend()
	if own == nil {
		return int64(callHits)
	}
	return cmp.Or(int64(min(own.GetValue(), math.MaxInt64)), node.NoCost)
}

// fill reports whether an entry describes the request, and if so notes it.
func (d *descriptor) fill(key, value string) bool {
	switch key {
	case "remote_address":
		d.req.Addr = adapter.ParsePeer(strings.TrimSpace(value))
		d.badAddress = !d.req.Addr.IsValid()
	case "method":
		d.req.Method = value
	case "host":
		d.req.Host = value
	case "path":
		d.req.Path, d.req.Query, _ = strings.Cut(value, "?")
	case "token":
		d.req.Token = scheme.Token(value)
	case "client":
		d.req.Client = value
	case "plan":
		d.req.Plan = value
	case "charge":
		if value != chargeIfAdmitted && value != chargeAlways {
			return false
		}
		d.charge = value
	default:
		if name, ok := strings.CutPrefix(key, string(policy.ByAttr(""))); ok {
			addAttr(&d.req, name, value)
			return true
		}
		name := http.CanonicalHeaderKey(compiled.HeaderOf(policy.By(key)))
		if name == "" {
			return false
		}
		if name == "Host" { // as the middleware does, or each spelling would have a counter
			value = routing.CleanHost(value)
		}
		addHeader(&d.req, name, value)
	}
	return true
}

// describes reports whether the descriptor does nothing but describe the request, and
// so leaves the choice of limits to the policy.
func (d *descriptor) describes() bool {
	return len(d.req.Limits) == 0 && !d.keyed && len(d.source.GetEntries()) > 0
}

// understood reports whether the descriptor is a question for the node.
func (d *descriptor) understood() bool { return len(d.req.Limits) > 0 || d.describes() }
