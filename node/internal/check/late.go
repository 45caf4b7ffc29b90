package check

import (
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
)

// A request goes without its lookup if the plan source is slow or down, or the queues for it
// are full. It is then decided as if its token had no account.

// Misses counts the requests that have gone without their lookup.
type Misses struct {
	count  atomic.Uint64
	latest atomic.Int64
}

// Count returns how many there have been.
func (m *Misses) Count() uint64 { return m.count.Load() }

// Within reports whether there has been one in a time up to now.
func (m *Misses) Within(now int64, d time.Duration) bool {
	return m.Count() > 0 && now-m.latest.Load() <= int64(d)
}

// goWithoutLookup counts the check, once, and marks a request's parts.
func (ck *Check) goWithoutLookup(req *api.Request, parts []Part) {
	s := ck.Sender
	if !ck.missed {
		ck.missed = true
		s.rules.cfg.Misses.latest.Store(s.now)
		s.rules.cfg.Misses.count.Add(1)
	}
	for i := range parts {
		parts[i].late = s.again(req, parts[i].Limit)
	}
}

// again returns a request that meets one limit as req has, and shares no map with it.
func (s *Sender) again(req *api.Request, l *Limit) *api.Request {
	again := &api.Request{
		Limits: []string{l.name}, TokenDigest: new(s.token),
		Key: req.Key, Client: req.Client, Plan: req.Plan, Addr: req.Addr, Priority: req.Priority,
		Terms: maps.Clone(req.Terms), DefaultRates: maps.Clone(req.DefaultRates),
	}
	if l.list || l.by == KindValue {
		again.Method, again.Host, again.Path, again.Query = req.Method, req.Host, req.Path, req.Query
		again.Attrs, again.Header = maps.Clone(req.Attrs), http.Header(req.Header).Clone()
	}
	return again
}

// BeginLate is BeginDry and Add for the true cost of a receipt that is Late. It does not wait,
// and reports whether the account is known by now, and is not the counter that was charged.
func (ck *Check) BeginLate(rules *Rules, now int64, r *Receipt, units int64) bool {
	ck.BeginDry(rules, now)
	ck.missed = true // when it was checked
	req := *r.Late
	req.Cost = units
	if err := ck.Add(impatient, req); err != nil || !ck.Sender.Verified || ck.refused {
		return false
	}
	return len(ck.Parts) == 0 || ck.Parts[0].Key() != r.Key
}
