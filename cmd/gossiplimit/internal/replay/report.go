package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/accesslog"
	"github.com/gossiplimit/gossiplimit/node"
)

// report is what -json prints. Its text from the log has been escaped.
type report struct {
	Requests       int `json:"requests"`
	Skipped        int `json:"skipped"`
	Clients        int `json:"clients"`
	Admitted       int `json:"admitted"`
	Refused        int `json:"refused"`
	RefusedClients int `json:"refused_clients"`
	// Exempt requests are among the admitted. Held ones waited for peers.
	Exempt int `json:"exempt"`
	Held   int `json:"held"`

	Nodes        int                `json:"nodes"`
	From         time.Time          `json:"from"`
	To           time.Time          `json:"to"`
	Formats      []accesslog.Format `json:"formats"`
	Prefixes     []string           `json:"prefixes"`
	Missing      []string           `json:"missing_fields"`
	FirstSkips   []accesslog.Skip   `json:"first_skipped"`
	SparePercent percent            `json:"spare_percent"`
	PeakInFlight int64              `json:"peak_in_flight,omitempty"`
	Limits       []limitReport      `json:"limits"`
	MostRefused  []clientReport     `json:"most_refused"`
	Busiest      []clientReport     `json:"busiest"`
	Notes        []string           `json:"notes"`
}

// limitReport counts, for a shadow limit, the admitted requests that it would
// have refused. A request that several limits refuse counts under the one that
// asks for the longest wait.
type limitReport struct {
	Name           string       `json:"name"`
	By             string       `json:"by"`
	Algorithm      string       `json:"algorithm"`
	Shadow         bool         `json:"shadow"`
	Requests       int          `json:"requests"`
	Refused        int          `json:"refused"`
	RefusedClients int          `json:"refused_clients"`
	Tiers          []tierReport `json:"tiers"`
}

type clientReport struct {
	Client   string `json:"client"`
	Requests int    `json:"requests"`
	Refused  int    `json:"refused"`
	// Shadowed requests were admitted, and a shadow limit would have refused them.
	Shadowed int `json:"shadow_refused"`
}

func (r *replay) report() (*report, error) {
	entries := r.log.Entries
	rep := &report{
		Requests: len(entries), Skipped: r.log.Skipped, Nodes: r.opts.nodes, SparePercent: r.opts.spare,
		From: entries[0].Time, To: entries[len(entries)-1].Time,
		Formats: r.log.Formats, FirstSkips: append([]accesslog.Skip{}, r.log.FirstSkips...),
		Prefixes: append([]string{}, r.log.Prefixes...), Missing: append([]string{}, r.log.Missing...),
	}
	r.countClients(rep)
	durations := slices.ContainsFunc(entries, func(e accesslog.Entry) bool { return e.Duration > 0 })
	if durations {
		all := make([]charge, len(entries))
		for i := range entries {
			all[i].at = entries[i].Time.UnixNano()
			all[i].until = all[i].at + int64(inFlightFor(&entries[i]))
		}
		rep.PeakInFlight = mostInFlight(all, 0, byCount)
	}
	demand, err := r.demand()
	if err != nil {
		return nil, err
	}
	for i, counters := range demand {
		l := r.countLimit(i)
		if l.Tiers, err = r.size(i, counters, durations); err != nil {
			return nil, err
		}
		for _, t := range l.Tiers {
			l.Requests += t.Requests
		}
		rep.Limits = append(rep.Limits, l)
	}
	rep.Notes = r.notes(rep, durations)
	return rep, nil
}

func (r *replay) countClients(rep *report) {
	var clients []clientReport
	index := map[subject]int{}
	for i, v := range r.verdicts {
		who := r.senders[i].client
		at, ok := index[who]
		if !ok {
			at = len(clients)
			index[who] = at
			clients = append(clients, clientReport{Client: who.label()})
		}
		c := &clients[at]
		c.Requests++
		switch {
		case v.refused:
			rep.Refused++
			c.Refused++
			if c.Refused == 1 {
				rep.RefusedClients++
			}
		case len(r.shadowsRefusing(i)) > 0:
			c.Shadowed++
		}
		if v.reason == node.ReasonExempt {
			rep.Exempt++
		}
		if v.held {
			rep.Held++
		}
	}
	rep.Clients = len(clients)
	rep.Admitted = rep.Requests - rep.Refused

	slices.SortFunc(clients, func(a, b clientReport) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Client, b.Client))
	})
	rep.Busiest = slices.Clone(clients[:min(r.opts.top, len(clients))])
	clients = slices.DeleteFunc(clients, func(c clientReport) bool { return c.Refused+c.Shadowed == 0 })
	slices.SortStableFunc(clients, func(a, b clientReport) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(b.Shadowed, a.Shadowed))
	})
	rep.MostRefused = clients[:min(r.opts.top, len(clients))]
}

// shadowsRefusing names the shadow limits that would have refused an entry.
func (r *replay) shadowsRefusing(entry int) (names []string) {
	for _, verdicts := range r.shadowed {
		if verdicts != nil && verdicts[entry].refused {
			names = append(names, verdicts[entry].limit)
		}
	}
	return names
}

func (r *replay) countLimit(index int) limitReport {
	l := r.policy.Limits[index]
	rep := limitReport{Name: l.Name, By: string(l.By), Algorithm: l.Algorithm.String(), Shadow: l.Shadow}
	verdicts := r.verdicts
	if l.Shadow {
		verdicts = r.shadowed[index]
	}
	clients := map[subject]bool{}
	for i, v := range verdicts {
		if v.refused && v.limit == rep.Name {
			rep.Refused++
			clients[r.senders[i].client] = true
		}
	}
	rep.RefusedClients = len(clients)
	return rep
}
