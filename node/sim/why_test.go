package sim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
	"github.com/gossiplimit/gossiplimit/node/why"
)

func TestWhyAnswersWithinASecondWithAMemberFrozen(t *testing.T) {
	c, err := sim.New(sim.Config{Nodes: 20, Policy: &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerHour(2)}}}})
	if err != nil {
		t.Fatal(err)
	}
	for i := range 9 {
		if err := c.Check(i%3, node.Request{Client: "acme"}, func(sim.Outcome) {}); err != nil {
			t.Fatal(err)
		}
		c.Run(10 * time.Millisecond)
	}
	c.Pause(7)
	var report why.Report
	if err := c.Why(3, "", node.Subject{Client: "acme"}, time.Hour, func(r why.Report) { report = r }); err != nil {
		t.Fatal(err)
	}
	c.Run(time.Second)
	if r := report.Refusals; len(r) != 1 || r[0].Count != 7 || r[0].Members != 3 || !slices.Equal(report.Unanswered, []string{"node 7"}) {
		t.Errorf("got %+v", report)
	}
}
