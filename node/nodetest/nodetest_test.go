package nodetest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/grpclimit"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// everyWay runs a test on the moved clock, on that inside a bubble, and on the bubble's own.
func everyWay(t *testing.T, cfg nodetest.Config, test func(*testing.T, *nodetest.Cluster)) {
	run := func(t *testing.T) { test(t, nodetest.New(t, cfg)) }
	t.Run("plain", run)
	t.Run("in a bubble", func(t *testing.T) { synctest.Test(t, run) })
	cfg.Synctest = true
	t.Run("on the bubble's clock", func(t *testing.T) { synctest.Test(t, run) })
}

// admitted spreads some checks over the first nodes.
func admitted(t *testing.T, c *nodetest.Cluster, nodes int, limit string, checks int) (n int) {
	t.Helper()
	for i := range checks {
		res, err := c.Node(i%nodes).Check(t.Context(), node.Request{Limits: []string{limit}, Key: "k"})
		if err != nil {
			t.Fatal(err)
		}
		if res.Allowed {
			n++
		}
	}
	return n
}

func TestClusterKeepsOneCount(t *testing.T) {
	cfg := nodetest.Config{Nodes: 3, Policy: "limits: [{name: api, rate: 100/min}, {name: exact, rate: 10/min, strict: true}]"}
	everyWay(t, cfg, func(t *testing.T, c *nodetest.Cluster) {
		for range 2 {
			if api, exact := admitted(t, c, 3, "api", 300), admitted(t, c, 3, "exact", 30); api < 100 || api > 110 || exact != 10 {
				t.Errorf("admitted %d of 100 and %d of 10", api, exact)
			}
			c.Advance(3 * time.Minute)
		}
		if st := c.Node(2).Status(); len(st.Members) != 3 || len(st.Problems) != 0 {
			t.Errorf("got %+v", st)
		}
	})
}

func TestAdvanceKeepsSlotsAndCrossesAMonth(t *testing.T) {
	start := time.Date(2028, time.February, 1, 0, 0, 0, 0, time.UTC)
	c := nodetest.New(t, nodetest.Config{
		Nodes: 2, Start: start, Policy: "limits: [{name: quota, rate: 3/month, algorithm: fixed-window}, {name: slots, concurrency: 1}]",
	})
	if !c.Now().Equal(start) {
		t.Errorf("it is %v", c.Now())
	}
	held, err := c.Node(1).Check(t.Context(), node.Request{Key: "k"})
	if err != nil {
		t.Fatal(err)
	}
	c.Advance(time.Minute)
	if admitted(t, c, 1, "slots", 1) != 0 {
		t.Error("a held slot was lost as the clock moved")
	}
	held.Finish()
	c.Advance(start.AddDate(0, 1, 0).Sub(c.Now()) - time.Second)
	before := admitted(t, c, 2, "quota", 9)
	c.Advance(2 * time.Second)
	if after := admitted(t, c, 2, "quota", 9); before != 2 || after != 3 {
		t.Errorf("admitted %d at the end of February and %d in March, want 2 and 3", before, after)
	}
}

func TestWaitEndsWhenTheClockIsMoved(t *testing.T) {
	everyWay(t, nodetest.Config{Policy: "limits: [{name: api, rate: 1/min, algorithm: token-bucket}]"}, func(t *testing.T, c *nodetest.Cluster) {
		admitted(t, c, 1, "api", 1)
		done := make(chan error)
		go func() { done <- c.Node(0).Wait(t.Context(), "api", "k") }()
		c.Advance(59 * time.Second)
		select {
		case err := <-done:
			t.Fatalf("it ended early: %v", err)
		default:
		}
		c.Advance(time.Second)
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestWaitMovesABubblesClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := nodetest.New(t, nodetest.Config{Synctest: true, Policy: "limits: [{name: api, rate: 1/s, algorithm: token-bucket}]"})
		began := time.Now()
		for range 6 {
			if err := c.Node(0).Wait(t.Context(), "api", "k"); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(began); took != 5*time.Second {
			t.Errorf("it took %v", took)
		}
	})
}

func TestInterceptor(t *testing.T) {
	c := nodetest.New(t, nodetest.Config{Policy: "limits: [{name: api, rate: 1/min, algorithm: token-bucket}]"})
	intercept := grpclimit.UnaryServerInterceptor(c.Node(0))
	for _, want := range []codes.Code{codes.OK, codes.ResourceExhausted, codes.OK} {
		_, err := intercept(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: "/shop.Cart/Add"},
			func(context.Context, any) (any, error) { return nil, nil })
		if status.Code(err) != want {
			t.Errorf("got %v, want %v", err, want)
		}
		c.Advance(30 * time.Second)
	}
}

func TestNodesComeAndGo(t *testing.T) {
	everyWay(t, nodetest.Config{Nodes: 2, Policy: "limits: [{name: api, rate: 100/hour}]"}, func(t *testing.T, c *nodetest.Cluster) {
		admitted(t, c, 2, "api", 4)
		canary, err := c.Add(node.Config{Policy: &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerHour(7)}}}})
		if err != nil {
			t.Fatal(err)
		}
		c.Advance(time.Second)
		got := admitted(t, c, 3, "api", 9)
		err = canary.Close()
		c.Advance(15 * time.Second) // the peers let its policy lapse after ten
		d, peekErr := c.Node(0).Peek(t.Context(), node.Request{Key: "k"})
		if got != 3 || errors.Join(err, peekErr) != nil || d.Remaining != 92 || c.Node(0).Members() != 2 {
			t.Errorf("admitted %d beside the canary, and then %+v (%v, %v)", got, d, err, peekErr)
		}
	})
}

func TestBadConfigsSayWhy(t *testing.T) {
	const good = "limits: [{name: api, rate: 1/s}]"
	for _, cfg := range []nodetest.Config{
		{}, {Policy: "limits: [{name: api}]"}, {Policy: good, Nodes: -1}, {Policy: good, Node: node.Config{PolicyFile: "p.yaml"}},
		{Policy: good, Node: node.Config{MaxKeys: -1}},
	} {
		if _, err := nodetest.Start(cfg); err == nil {
			t.Errorf("%+v was taken", cfg)
		}
	}
}
