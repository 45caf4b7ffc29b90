package sim

import (
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/why"
)

func TestWhySaysSinceWhenItKnows(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, "limits: [{name: api, rate: 1/hour}]")
	ask := func() (report why.Report) {
		c.must(c.Why(0, "", node.Subject{Client: "acme"}, time.Hour, func(r why.Report) { report = r }))
		c.Run(time.Second)
		return report
	}
	began := c.Now()
	if since := ask().Since; since.Sub(began).Abs() > time.Minute {
		t.Errorf("a cluster that started at %v knows since %v", began, since)
	}
	c.Skip(2 * time.Hour)
	for range 41 {
		c.ask(node.Request{Client: "acme"})
	}
	_, err := c.Add()
	c.must(err)
	c.Run(5 * time.Second)
	if report := ask(); len(report.Refusals) == 0 || !report.Since.IsZero() {
		t.Errorf("after a join: %+v", report)
	}
	for number := range 3 {
		stopped := c.Now()
		c.Stop(number)
		c.Run(5 * time.Second)
		c.must(c.Restart(number, nil))
		c.Run(5 * time.Second)
		if report := ask(); report.Since.Before(stopped) || report.Since.After(c.Now()) {
			t.Errorf("node %d stopped at %v: %+v", number, stopped, report)
		}
	}
}
