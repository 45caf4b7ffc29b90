package replay

import (
	"fmt"
	"slices"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/accesslog"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// notes says where the log lacks what the policy needs, and where a figure of
// the report has to be read with care.
func (r *replay) notes(rep *report, durations bool) []string {
	notes := r.readingNotes()
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	some := func(is func(accesslog.Entry) bool) bool { return slices.ContainsFunc(r.log.Entries, is) }
	var tokens, unlisted, nowhere int
	for _, s := range r.senders {
		if s.token != nil {
			tokens++
		}
		if s.token != nil && !s.listed {
			unlisted++
		}
		if !s.addr.IsValid() {
			nowhere++
		}
	}
	hosts := some(func(e accesslog.Entry) bool { return e.Host != "" })
	methods := some(func(e accesslog.Entry) bool { return e.Method != "" })

	for i, limit := range rep.Limits {
		l, name := r.policy.Limits[i], "Limit "+limit.Name
		if l.Explicit {
			note("%s is explicit, and a log does not say which requests name it, so it was not tested.", name)
			continue
		}
		if limit.Requests == 0 {
			if len(r.source.Limits[i].Match.Hosts) > 0 && !hosts {
				note("%s matches by host, and the log names no hosts.", name)
			}
			if len(r.source.Limits[i].Match.Methods) > 0 && !methods {
				note("%s matches by method, and the log names no methods. For JSON, try -method-field.", name)
			}
			continue
		}
		switch {
		case l.Header != "":
			note("%s counts by a header, which a log lacks, so it counted by address. If the log has the value, use -token-field and by: token.", name)
		case firstDimension(l) == policy.ByToken && tokens == 0:
			note("%s counts by token, and the log has none, so it counted by address.", name)
		case firstDimension(l) == policy.ByClient && unlisted > 0:
			note("%s counts tokens that the policy does not list by address: %s in the log. If a database knows them, try by: token.", name, cli.Count(unlisted, "request"))
		}
		if lack := r.lacking[i]; lack.requests > 0 && l.Header == "" {
			outcome := "counted by address"
			if lack.dimension != firstDimension(l) {
				outcome = "counted as having one and the same"
			}
			note("%s counts by %s, which the log lacks for %s, %s.", name, lack.dimension, cli.Count(lack.requests, "request"), outcome)
		}
		if l.WatchesStatus() && some(func(e accesslog.Entry) bool { return e.Status == 0 }) {
			note("%s goes by the response's status, and counted each request for which the log has none. For JSON, try -status-field.", name)
		}
		if l.WatchesStatus() && durations {
			note("%s charges a request until its status is known. Its peak leaves out those that were in flight and then given back.", name)
		}
		if l.Algorithm == bucket.Concurrency && !durations {
			note("%s counts requests in flight, and the log has no durations, so each request ended at once and the limit was not tested.", name)
		}
		if len(l.Reserved) > 0 || l.By == policy.ByGlobal && r.policy.TopPriority != 0 {
			note("%s may keep room for some requests, by reservation or priority. Its peak leaves that room out.", name)
		}
		for _, t := range limit.Tiers {
			if t.Peak == nil && t.PeakBurst > 0 {
				note("Limit %s has too small a bucket for any rate to admit everyone. At %s it needs burst: %d.",
					tierName(&limit, &t), t.amountText(&t.Amount), t.PeakBurst)
			}
		}
	}
	if r.policy.CallSiteLimits {
		note("The policy lets the application give limits at the call site. A log does not have them, so they were not tested.")
	}
	if nowhere > 0 && r.roster.finest != policy.ByToken {
		note("The log has no address for %s. Limits that count by address took them for one client.", cli.Count(nowhere, "request"))
	}
	if durations && !some(func(e accesslog.Entry) bool { return e.Time.Nanosecond() != 0 }) {
		note("The log's times are whole seconds, so each second's requests begin together, which overstates how many were in flight.")
	}
	if some(func(e accesslog.Entry) bool { return e.Duration > longestRequest }) {
		note("Durations of over an hour were cut to an hour. If there should be none, check -duration-unit.")
	}
	return notes
}

// readingNotes says where the reading of the log may not be what its owner expects.
func (r *replay) readingNotes() []string {
	notes := []string{}
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	pathless := 0
	for i := range r.log.Entries {
		if r.log.Entries[i].Path == "" {
			pathless++
		}
	}
	switch {
	case pathless == len(r.log.Entries):
		note("The log has no paths, so no limit, cost or exemption for a route could apply. For JSON, name the field with -path-field.")
	case pathless > 0 && slices.ContainsFunc(r.source.Limits, func(l policy.Limit) bool { return len(l.Match.Paths) > 0 }):
		note("The log has no path for %s, to which no limit for a route could apply.", cli.Count(pathless, "request"))
	}
	if n := r.log.Untrusted; n > 0 {
		note("The forwarded address of %s was ignored, as it would be live, because the peer is not in trusted_proxies.", cli.Count(n, "request"))
	}
	if n := r.log.Unforwarded; n > 0 {
		note("The log has no readable %s for %s from trusted_proxies, so the proxy counted as the client.", r.policy.Clients.AddressHeader, cli.Count(n, "request"))
	}
	if n := r.log.FirstOfList; n > 0 {
		note("The log has a list of addresses as the client of %s. The first was taken, which a client can forge. With trusted_proxies, the list is read as it would be live.", cli.Count(n, "request"))
	}
	if n := r.log.Untimed; n > 0 && n < len(r.log.Entries) {
		note("The log has no readable duration for %s, which began and ended at the logged time.", cli.Count(n, "request"))
	}
	if r.log.UnitAssumed {
		note("Nothing tells the unit of the log's durations, so they were read as seconds. Give it with -duration-unit.")
	}
	return notes
}
