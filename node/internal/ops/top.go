package ops

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// mostAsked is how many keys one call asks about. Their identities fit a reply.
const mostAsked = 1000

// Ranking is the heaviest keys of some limits. This member's table has all of their counts,
// and the members' rosters say whose they are: the driver calls every member with each of
// the Questions, on wire.TopicIdentities, and gives the replies to Hear.
type Ranking struct {
	limits     []*check.Limit
	n          int
	heaviest   map[string][]store.Weighed // by limit
	identities map[store.Key]check.Identity
	unanswered []string
}

// limitKey is a key, and the name of its limit. A question is a list of them.
type limitKey struct {
	Limit string
	Key   store.Key
}

// identified is one entry of a reply.
type identified struct {
	Key store.Key
	Who check.Identity
}

// Rank finds the n heaviest keys under a limit or, if that is empty, under each.
func (o *Operator) Rank(now int64, limit string, n int) (*Ranking, error) {
	if n < 1 || n > check.RosterSize {
		return nil, fmt.Errorf("ask for 1 to %d clients of each limit, not %d", check.RosterSize, n)
	}
	rules := o.settings.Rules()
	rk := &Ranking{n: n, limits: slices.DeleteFunc(rules.Limits(), global), identities: make(map[store.Key]check.Identity)}
	if limit != "" {
		l, err := findLimit(rules, limit)
		if err != nil {
			return nil, err
		}
		if global(l) {
			return nil, fmt.Errorf("limit %q counts all clients together; ask for its usage", limit)
		}
		rk.limits = []*check.Limit{l}
	}
	counts := make(map[string]int)
	for _, l := range rk.limits {
		// Each set of reservations has a key beside the client's, which Top leaves out.
		counts[l.Name()] = n << len(l.Reserved)
	}
	rk.heaviest = o.engine.Heaviest(now, counts)
	return rk, nil
}

func global(l *check.Limit) bool { return check.KindOf(l.Dimensions[0]) == check.KindGlobal }

// Questions returns the bodies of the calls.
func (rk *Ranking) Questions() (bodies [][]byte) {
	var keys []limitKey
	for _, l := range rk.limits {
		for _, w := range rk.heaviest[l.Name()] {
			keys = append(keys, limitKey{l.Name(), w.Key})
		}
	}
	for some := range slices.Chunk(keys, mostAsked) {
		body, _ := json.Marshal(some) // these types cannot fail
		bodies = append(bodies, body)
	}
	return bodies
}

// identify answers a member's call on wire.TopicIdentities.
func (o *Operator) identify(_ int64, body []byte) ([]byte, error) {
	var keys []limitKey
	if err := json.Unmarshal(body, &keys); err != nil {
		return nil, err
	}
	if len(keys) > mostAsked {
		return nil, wire.ErrOversized
	}
	var found []identified
	for _, k := range keys {
		l := o.settings.Rules().Find(k.Limit)
		if l == nil {
			continue
		}
		if who, known := l.Identity(k.Key); known {
			found = append(found, identified{k.Key, who})
		}
	}
	return json.Marshal(found)
}

// Hear takes the members' replies. Addr names a member for the operator.
func (rk *Ranking) Hear(replies []gossip.Reply, addr func(store.ID) string) {
	for _, reply := range replies {
		var found []identified
		if cmp.Or(reply.Err, json.Unmarshal(reply.Body, &found)) != nil {
			rk.unanswered = append(rk.unanswered, addr(reply.From))
			continue
		}
		for _, f := range found {
			if f.Who.Subject.Valid() {
				rk.identities[f.Key] = f.Who
			}
		}
	}
}

// Top sums up a ranking that has heard the members. Gaps is as for Usage.
func (o *Operator) Top(now int64, rk *Ranking, gaps []api.Gap) api.Top {
	slices.Sort(rk.unanswered)
	top := api.Top{Unanswered: slices.Compact(rk.unanswered)}
	for _, l := range rk.limits {
		first := len(top.Clients)
		for _, w := range rk.heaviest[l.Name()] {
			if _, known := rk.identities[w.Key]; !known && len(l.Reserved) > 0 {
				continue
			}
			c, subject := rk.counter(now, l, w.Key)
			reading := l.Rules().ReadCounter(now, c)
			top.Clients = append(top.Clients, api.TopClient{Client: c.Name, Usage: o.usageOf(now, &reading, subject, gaps)})
		}
		// They have gone on spending since they were ranked.
		slices.SortStableFunc(top.Clients[first:], func(a, b api.TopClient) int { return cmp.Compare(b.Used, a.Used) })
		top.Clients = top.Clients[:min(len(top.Clients), first+rk.n)]
	}
	return top
}

// counter returns a key's counter, and its subject in words.
func (rk *Ranking) counter(now int64, l *check.Limit, key store.Key) (_ check.Counter, subject string) {
	who, known := rk.identities[key]
	if !known {
		return l.Anonymous(key), "unknown"
	}
	c, _ := l.Rules().CounterAt(now, l.Name(), who.Subject)
	c.Name = who.Name
	c.Addr = who.Addr
	subject = describe(l.Rules(), &c)
	if c.Key() != key {
		return l.Anonymous(key), subject + ", before a ban"
	}
	return c, subject
}
