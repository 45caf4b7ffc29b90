package demo

import (
	"context"
	"errors"
	"flag"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/node"
)

// probing is memberlist's waits for a silent peer, which outlive Close.
var probing = []goleak.Option{
	goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"),
	goleak.IgnoreTopFunction("github.com/hashicorp/memberlist.(*Memberlist).handleIndirectPing.func2"),
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, probing...) }

func TestRun(t *testing.T) {
	var out, errs strings.Builder
	opts := options{nodes: 4, limit: 20, maxHold: 2 * time.Second, steadyFor: 300 * time.Millisecond}
	if err := run(t.Context(), opts, cli.IO{Out: &out, Err: &errs}); err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + out.String())
	if errs.Len() > 0 {
		t.Errorf("standard error: %s", errs.String())
	}
	for line := range strings.Lines(out.String()) {
		if utf8.RuneCountInString(line) > 81 {
			t.Errorf("wider than 80 columns: %q", line)
		}
	}
	allowed := func(client, sent string) (bySetup [3]int) {
		m := regexp.MustCompile(client + strings.Repeat(` +(\d+) of `+sent, 3)).FindStringSubmatch(out.String())
		if m == nil {
			t.Fatalf("no row for %s sending %s", client, sent)
		}
		for i := range bySetup {
			bySetup[i], _ = strconv.Atoi(m[i+1])
		}
		return bySetup
	}
	for _, honest := range []string{"steady", "burst"} {
		if got := allowed(honest, "20"); got != [3]int{20, 20, 20} {
			t.Errorf("%s was allowed %v of 20", honest, got)
		}
	}
	if got := allowed("flood", "180"); got[0] != 80 || got[1] < 20 || got[1] > 80 || got[2] < 15 || got[2] > 40 {
		t.Errorf("the flood was allowed %v; want 80, 20 to 80, and about 20", got)
	}
}

// interrupter cancels once a word has been written.
type interrupter struct {
	word   string
	cancel func()
}

func (i interrupter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), i.word) {
		i.cancel()
	}
	return len(p), nil
}

func TestInterrupt(t *testing.T) {
	for _, word := range []string{"start,", "burst,"} {
		ctx, cancel := context.WithCancel(t.Context())
		err := Run(ctx, []string{"-nodes", "2"}, cli.IO{Out: interrupter{word, cancel}})
		if cancel(); err == nil || err.Error() != "interrupted" {
			t.Errorf("at %q: got %v", word, err)
		}
	}
}

func TestAFloodOverTheBoundIsSaidToBe(t *testing.T) {
	for _, c := range []struct {
		limit, got int
		want       string
	}{
		{100, 138, "got 138, within the bound of 138 for 20 instances"},
		{100, 139, "got 139, within the bound of 200 for slow answers"},
		{100, 201, "got 201, over the bound of 200"},
		{20, 41, "got 41, over the bound of 40"},
		{19, 20, "got 20, over the bound of 19"},
	} {
		if text := (options{nodes: 20, limit: c.limit}).judge(c.got); !strings.Contains(text, c.want) {
			t.Errorf("got %q, want %q", text, c.want)
		}
	}
}

func TestTheHoldIsANodesDefault(t *testing.T) {
	var cfg node.Config
	cfg.RegisterFlags(new(flag.FlagSet))
	if o, err := parseOptions(nil, cli.IO{}); err != nil || o.maxHold != cfg.MaxHold {
		t.Errorf("got %v, %v; want %v", o.maxHold, err, cfg.MaxHold)
	}
}

func TestPercentile(t *testing.T) {
	var all tally
	for i := range 200 {
		all.checks = append(all.checks, time.Duration(i+1))
	}
	if p50, p99 := all.percentile(50), all.percentile(99); p50 != 100 || p99 != 198 {
		t.Errorf("p50 %d, p99 %d", p50, p99)
	}
}

func TestBadFlags(t *testing.T) {
	for _, args := range []string{"-nodes 1", "-nodes 51", "-limit 0", "-limit 501", "-max-hold 0", "-max-hold 1m", "extra"} {
		if err := Run(t.Context(), strings.Fields(args), cli.IO{Out: io.Discard}); !errors.Is(err, cli.ErrUsage) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}
