package envoy

import (
	"fmt"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
)

// The kinds of mistake, which label the node's metric.
const (
	unknownDescriptor = "envoy_unknown_descriptor"
	noLimitMatches    = "envoy_no_limit_matches"
	noClient          = "envoy_no_client"
	badAddress        = "envoy_bad_address"
	ownLimitIgnored   = "envoy_own_limit"
	noSlot            = "envoy_concurrency"
	unmarkedBudget    = "envoy_unmarked_budget"
	noStatus          = "status_unseen"
	failedCall        = "envoy_failed_call"
)

const noSlotAdvice = "requests from Envoy hold no concurrency slot, as it does not say when they end; " +
	"use serve -upstream or the middleware for this limit"

// audit reports whatever keeps a descriptor from meeting the limits that it was meant
// to, or from being counted for its own client.
func (s *service) audit(p *compiled.Policy, d *descriptor) {
	if d.ownLimitFault != "" {
		s.node.ReportMistake(ownLimitIgnored, d.shape(p), "an Envoy descriptor brings its own limit, which is not applied: "+d.ownLimitFault)
	}
	if d.badAddress {
		s.node.ReportMistake(badAddress, d.shape(p), "an Envoy descriptor's remote_address is not one IP address; "+
			"send it with the action remote_address: {}")
	}
	if !d.understood() {
		s.node.ReportMistake(unknownDescriptor, d.shape(p), "an Envoy descriptor meets no limit; "+d.remedy(p))
		return
	}
	names := adapter.LimitNames(nil, p, &d.req)
	for _, name := range names {
		if l, listed := p.LimitNamed(name); listed {
			s.auditLimit(p, l, &d.req)
		}
	}
	if len(names) == 0 && !p.Match(nil, d.req.Method, d.req.Host, d.req.Path).Exempt {
		s.node.ReportMistake(noLimitMatches, d.shape(p), "an Envoy descriptor matches no limit; "+
			"send the method, host and path that the policy matches on, or list the route under exempt")
	}
}

func (s *service) auditLimit(p *compiled.Policy, l *compiled.Limit, req *node.Request) {
	if l.WatchesStatus() {
		s.node.ReportMistake(noStatus, l.Name, "Envoy does not say how a request ended, so every request counts whatever "+
			"count_status and reset_status say; use serve -upstream, the HTTP API or the middleware for this limit")
	}
	if !adapter.TellsApart(p, l, req) {
		s.node.ReportMistake(noClient, l.Name, "Envoy sends no address for this limit to count by, so clients that it cannot "+
			"otherwise tell apart share one counter; add the action remote_address: {}, or write by: global if that is meant")
	}
}

// shape shows a descriptor's keys, which Envoy's configuration sets. A value may be a
// client's secret, so it shows only if it is a limit's name.
func (d *descriptor) shape(p *compiled.Policy) string {
	var entries []string
	for _, e := range d.source.GetEntries() {
		entry := e.GetKey()
		if l, found := p.LimitNamed(e.GetValue()); found && entry != "token" {
			entry += "=" + l.Name
		}
		entries = append(entries, entry)
	}
	return "[" + strings.Join(entries, ", ") + "]"
}

// remedy says what to write for a descriptor that is not understood.
func (d *descriptor) remedy(p *compiled.Policy) string {
	const shown = 8
	for _, e := range d.source.GetEntries() {
		if l, found := p.LimitNamed(e.GetValue()); found && e.GetKey() != "token" {
			return fmt.Sprintf("to name the limit %q, write descriptor_key: limit in the action that sends that value", l.Name)
		}
	}
	names := make([]string, min(len(p.Limits), shown))
	for i := range names {
		names[i] = p.Limits[i].Name
	}
	return fmt.Sprintf("name one with the action generic_key: {descriptor_value: NAME}, where the policy's names include %q, "+
		"or use only the keys remote_address, method, host, path, token, client, plan, attr:<name> and header:<Name>, in lower case", names)
}
