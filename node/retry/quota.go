package retry

import (
	"cmp"
	"hash/maphash"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxRoutes caps the routes remembered, and the pauses; the least recently used is forgotten.
	maxRoutes = 16384
	// maxRouteQuotas caps the quotas remembered of one route; the earliest named is forgotten.
	maxRouteQuotas = 16
)

// Routes and quotas are kept as hashes, since their text may be long or hold a secret.
type (
	routeID uint64
	quotaID uint64
)

// quotas knows which quotas each route has been seen to draw on, and which of them
// are used up. A server does not say what else a quota covers, so a route that has
// never shown it is not held by it.
type quotas struct {
	seed maphash.Seed

	mu     sync.Mutex
	routes *simplelru.LRU[routeID, []quotaID]
	pauses *simplelru.LRU[quotaID, pause]
}

type pause struct {
	until time.Time // when the quota returns
	heard time.Time // when the server last said that there is none
}

func newQuotas() *quotas {
	// NewLRU fails only for a size below 1.
	routes, _ := simplelru.NewLRU[routeID, []quotaID](maxRoutes, nil)
	pauses, _ := simplelru.NewLRU[quotaID, pause](maxRoutes, nil)
	return &quotas{seed: maphash.MakeSeed(), routes: routes, pauses: pauses}
}

// route is a group of requests to one host that draw on the same quotas. Each credential
// has its own, so that one customer's spent quota holds no other's calls.
type route struct{ host, credential, name string }

// credentialOf returns what the usual headers say of who is calling.
func credentialOf(req *http.Request) string {
	return req.Header.Get("Authorization") + "\n" + req.Header.Get("X-Api-Key")
}

func hostOf(req *http.Request) string {
	name := strings.ToLower(req.URL.Host)
	if req.URL.Scheme == "https" {
		return strings.TrimSuffix(name, ":443")
	}
	return strings.TrimSuffix(name, ":80")
}

// routeOf is the default [Config.Route].
func routeOf(req *http.Request) string {
	segments := strings.Split(strings.TrimPrefix(req.URL.EscapedPath(), "/"), "/")
	for i, segment := range segments {
		if isIdentifier(segment) {
			segments[i] = "{id}"
		}
	}
	return cmp.Or(req.Method, http.MethodGet) + " /" + strings.Join(segments, "/")
}

// isIdentifier reports whether a path's segment is a number, a UUID or the like.
func isIdentifier(segment string) bool {
	const shortestHex = 16 // a shorter one may be a word, such as "ec2"
	return segment != "" && strings.Trim(segment, "0123456789") == "" ||
		len(segment) >= shortestHex && strings.Trim(segment, "0123456789abcdefABCDEF-") == ""
}

// note takes in the quotas that a response on a route has named.
func (q *quotas) note(r route, drawnOn []quota) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, quota := range drawnOn[:min(len(drawnOn), maxRouteQuotas)] {
		id := quotaID(maphash.Comparable(q.seed, [...]string{r.host, r.credential, quota.name, quota.partition}))
		if quota.pause > 0 {
			q.pause(id, quota.pause)
		}
		if ids, _ := q.routes.Get(q.id(r)); !slices.Contains(ids, id) {
			ids = append(ids, id)
			q.routes.Add(q.id(r), ids[max(0, len(ids)-maxRouteQuotas):])
		}
	}
}

func (q *quotas) id(r route) routeID { return routeID(maphash.Comparable(q.seed, r)) }

// pause never shortens a pause, because answers arrive out of order.
func (q *quotas) pause(id quotaID, d time.Duration) {
	p, _ := q.pauses.Get(id)
	p.heard = time.Now()
	if until := p.heard.Add(d); until.After(p.until) {
		p.until = until
	}
	q.pauses.Add(id, p)
}

// paused returns how long calls on a route must still wait. A pause is believed for
// only maxWait, or one wrong header, or a quota since raised, would shut a route off
// for good.
func (q *quotas) paused(r route, maxWait time.Duration) (longest time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ids, _ := q.routes.Get(q.id(r))
	for _, id := range ids {
		p, _ := q.pauses.Get(id)
		left := time.Until(p.until)
		if left <= 0 || left > maxWait && time.Since(p.heard) >= maxWait {
			q.pauses.Remove(id)
			continue
		}
		longest = max(longest, left)
	}
	return longest
}
