package operate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
)

const budgetPolicy = `
limits:
  - {name: api, rate: 5000/min}
  - {name: spend, rate: 1000/month, algorithm: fixed-window, timezone: Asia/Tokyo, plans: {vip: unlimited}}
`

func TestABudgetIsShownWithItsPeriods(t *testing.T) {
	c := nodetest.New(t, nodetest.Config{Policy: budgetPolicy, Start: time.Date(2026, 3, 31, 0, 0, 0, 0, time.UTC)})
	r := newRigOn(t, c.Node(0))
	r.want(Usage, "acme", `spend +client acme +0 +1000 +- +1000/month`)
	r.send(node.Request{Client: "acme", Cost: 300}, 1)
	c.Advance(24 * time.Hour)
	r.send(node.Request{Client: "acme", Cost: 2000, Plan: "vip"}, 1)
	r.want(Usage, "acme", `spend +client acme +2000 +- +- +unlimited`, `2026-04-01 00:00 \S+ +2026-05-01 00:00 \S+ +2000 +300`)

	r.want(Reset, "acme", `not that of a budget \(spend\)`, `api +client acme +0 `)
	r.input = "acme\n"
	out := r.want(Usage, "-clients-file - -limit spend -json")
	got := gjson.Get(out, "usage.0.[used,previous_used,period_start,period_end,amount]").Raw
	if got != `[2000,300,"2026-04-01T00:00:00+09:00","2026-05-01T00:00:00+09:00",null]` {
		t.Errorf("got %s", got)
	}
	r.want(Reset, "acme -limit spend", `JST +0 +300|\+0900 +0 +300`)
}

func TestAnIncompleteExportFails(t *testing.T) {
	r := newRigOn(t, nodetest.New(t, nodetest.Config{Policy: budgetPolicy, Node: node.Config{MaxKeys: 1000}}).Node(0))
	for i := range 1200 {
		r.send(node.Request{Client: fmt.Sprint(i), Limits: []string{"spend"}}, 1)
	}
	r.input = "1\n1199\n"
	out, err := r.run(Usage, "-clients-file - -limit spend -json")
	if err == nil || !strings.Contains(err.Error(), "-max-keys") || gjson.Get(out, "[usage.#,incomplete.#]").Raw != "[2,1]" {
		t.Errorf("got %s, %v", out, err)
	}
	r.want(Usage, "1199", "Incomplete: .*-max-keys")
	r.want(Usage, "-clients-file - -limit api")
}

func TestTop(t *testing.T) {
	r := newRig(t)
	r.want(Top, "-limit api", "No client")
	r.send(node.Request{Token: "tok-acme"}, 2)
	r.send(node.Request{Client: rudeName, Limits: []string{"api"}, Cost: 5}, 1)
	r.want(Top, "-n 20", `api +client evil.* 5 +5 .*\napi +client acme +2 +18 .*20/hour`, `keys +token #\w{8} +2 +0 `)
	if got := gjson.Get(r.want(Top, "-limit api -json"), "usage.1.[client,used,remaining]").Raw; got != `["acme",2,18]` {
		t.Errorf("got %s", got)
	}
	for args, cause := range map[string]string{"-n 0": "1 to 1000", "-limit nope": "unknown limit", "acme": "no arguments"} {
		if _, err := r.run(Top, args); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}
