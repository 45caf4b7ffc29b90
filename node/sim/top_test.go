package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func spendAs(t *testing.T, c *Cluster, number int, client string, cost int64) {
	t.Helper()
	if err := c.Check(number, node.Request{Client: client, Cost: cost}, func(Outcome) {}); err != nil {
		t.Fatal(err)
	}
	c.Run(time.Second)
}

// top is [node.Node.Top] on node 0.
func top(c *Cluster, limit string, n int) (node.Top, error) {
	m := c.members[0]
	ranking, err := m.replica.Operator.Rank(m.now(), limit, n)
	if err != nil {
		return node.Top{}, err
	}
	for _, body := range ranking.Questions() {
		m.callMembers(wire.TopicIdentities, body, ops.InquiryPatience, m.engine.MemberIDs(), func(replies []gossip.Reply) {
			ranking.Hear(replies, func(store.ID) string { return "a node" })
		})
	}
	c.Run(time.Second)
	return m.replica.Operator.Top(m.now(), ranking, nil), nil
}

func TestTopRanksTheClientsOfEveryNode(t *testing.T) {
	c := throttleCluster(t, 4, 1, "limits: [{name: api, rate: 1000/hour}, {name: site, by: global, rate: 9000/hour}]")
	spendAs(t, c, 1, "acme", 60)
	spendAs(t, c, 2, "acme", 60)
	spendAs(t, c, 2, "bolt", 100)
	spendAs(t, c, 3, "core", 110)
	spendAs(t, c, 0, "dot", 1)
	c.Crash(3) // the only one that knows who core is
	for _, limit := range []string{"", "api"} {
		ranked, err := top(c, limit, 3)
		var got []string
		for _, client := range ranked.Clients {
			got = append(got, fmt.Sprint(client.Client, ":", client.Used, ":", client.Remaining))
		}
		want := []string{"acme:120:880", ":110:890", "bolt:100:900"}
		if err != nil || !slices.Equal(got, want) || len(ranked.Unanswered) != 1 {
			t.Errorf("limit %q: got %v with %v unanswered, want %v with one: %v", limit, got, ranked.Unanswered, want, err)
		}
	}
	for limit, n := range map[string]int{"api": 0, "site": 3, "apo": 3} {
		if _, err := top(c, limit, n); err == nil {
			t.Errorf("%d of %s gave no error", n, limit)
		}
	}
}
