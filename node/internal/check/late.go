package check

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/fields"
	"github.com/gossiplimit/gossiplimit/node/policy"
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
		pt := &parts[i]
		pt.noLookup = true
		// A request that names its client has met the right counters.
		if req.Key == "" && req.Client == "" && pt.Kind != KindGlobal {
			pt.late = s.again(req, pt.Limit)
		}
	}
}

// again returns a request that meets one limit as req has, and shares no map with it. It has
// no token, nor a Key, which may be one.
func (s *Sender) again(req *api.Request, l *Limit) *api.Request {
	again := &api.Request{Limits: []string{l.name}, TokenDigest: new(s.token), Plan: req.Plan, Addr: req.Addr}
	if terms, given := req.Terms[l.name]; given {
		again.Terms = map[string]policy.Terms{l.name: terms}
	}
	if rate, given := req.DefaultRates[l.name]; given {
		again.DefaultRates = map[string]policy.Rate{l.name: rate}
	}
	for _, dim := range l.Dimensions {
		if dim.Kind == compiled.DimensionAttr {
			if again.Attrs == nil {
				again.Attrs = make(map[string]string)
			}
			again.Attrs[dim.Name] = req.Attrs[dim.Name]
		}
	}
	if l.readsRequest() {
		again.Method, again.Host, again.Path, again.Query = req.Method, req.Host, req.Path, req.Query
		again.Header = http.Header(req.Header).Clone()
	}
	return again
}

// readsRequest reports whether the limit counts by a value in the request's URL or headers.
// Those may hold a token, so they are never carried to another replica.
func (l *Limit) readsRequest() bool {
	for _, dim := range l.Dimensions {
		if KindOf(dim) == KindValue && dim.Kind != compiled.DimensionAttr {
			return true
		}
	}
	return false
}

// codeLate writes or reads Late. If that cannot be read, the cost stays where it was charged.
func (r *Receipt) codeLate(f *fields.Coder) {
	data, _ := json.Marshal(r.Late) // no field of a request can fail
	text := string(data)
	f.Text(&text)
	if f.Reading && json.Unmarshal([]byte(text), &r.Late) != nil {
		r.Late = nil
	}
}

// BeginLate is BeginSpent and Add for the true cost of a receipt that is Late. It does not wait,
// and reports whether the account is known by now, and is not the counter that was charged.
func (ck *Check) BeginLate(rules *Rules, now int64, r *Receipt, units int64) bool {
	ck.BeginSpent(rules, now)
	ck.missed = true // when it was checked
	req := *r.Late
	req.Cost = units
	if err := ck.Add(impatient, req); err != nil || !ck.Sender.Verified {
		return false
	}
	return len(ck.Parts) == 0 || ck.Parts[0].Key() != r.Key
}
