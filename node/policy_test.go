package node

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// liveText is a policy that its amount tells from others.
func liveText(amount int64) string {
	return fmt.Sprintf("limits:\n  - {name: api, rate: %d/hour}\n", amount)
}

func liveWrite(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// liveFile returns a Config with a policy file of its own.
func liveFile(t *testing.T, amount int64) Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	liveWrite(t, path, liveText(amount))
	return Config{PolicyFile: path}
}

func liveAmount(n *Node) int64 { return n.Policy().Limits[0].Tiers[0].Rule.Amount }

func liveAwait(t *testing.T, amount int64, rigs ...*rig) {
	t.Helper()
	for _, r := range rigs {
		awaitEqual(t, "the amount at "+r.GossipAddr(), amount, func() int64 { return liveAmount(r.Node) })
	}
}

func liveWant(t *testing.T, amount int64, rigs ...*rig) {
	t.Helper()
	for _, r := range rigs {
		if got := liveAmount(r.Node); got != amount {
			t.Fatalf("%s allows %d, want %d", r.GossipAddr(), got, amount)
		}
	}
}

func liveSet(t *testing.T, r *rig, text string) PolicyInfo {
	t.Helper()
	info, err := r.SetPolicy(rigParse(t, text), "")
	if err != nil {
		t.Fatal(err)
	}
	return info
}

func liveProblem(r *rig, kind ProblemKind) (Problem, bool) {
	for _, p := range r.Status().Problems {
		if p.Kind == kind {
			return p, true
		}
	}
	return Problem{}, false
}

func TestRaisedLimitKeepsUsage(t *testing.T) {
	t.Parallel()
	r := startRig(t, liveFile(t, 10))
	if got := r.spend("api", "alice", 12); got != 10 {
		t.Fatalf("admitted %d", got)
	}
	liveSet(t, r, liveText(100))
	if d, err := r.Allow(t.Context(), "api", "alice"); err != nil || !d.Allowed || d.Remaining != 89 {
		t.Fatalf("got %+v, %v; want remaining 89", d, err)
	}
	if got := r.metric("decisions_total", "allowed"); got != 11 {
		t.Errorf("the metric has %v admissions across the change, want 11", got)
	}
}

func TestNewWindowOrAlgorithmConvertsUsage(t *testing.T) {
	t.Parallel()
	for _, terms := range []string{
		"rate: 100/day", "rate: 100/hour, algorithm: sliding-log",
		"rate: 100/month, algorithm: token-bucket", "rate: 100/month, algorithm: fixed-window",
	} {
		cfg := liveFile(t, 100)
		cfg.StateDir = NoStateDir
		r := startRig(t, cfg)
		r.spend("api", "alice", 10)
		liveSet(t, r, "limits: [{name: api, "+terms+"}]")
		if d, _ := r.Allow(t.Context(), "api", "alice"); d.Remaining != 89 {
			t.Errorf("%s: remaining %d, want 89", terms, d.Remaining)
		}
	}
}

func TestChangingBackCountsNothingTwice(t *testing.T) {
	t.Parallel()
	r := startRig(t, liveFile(t, 100))
	r.spend("api", "alice", 10)
	liveSet(t, r, "limits: [{name: api, rate: 100/30min}]")
	r.spend("api", "alice", 5)
	liveSet(t, r, liveText(100))
	r.wantUsed("api", "alice", 15)
}

func TestShadowLimitShowsOnlyInMetrics(t *testing.T) {
	t.Parallel()
	r := startRig(t, liveFile(t, 100))
	liveSet(t, r, liveText(100)+"  - {name: trial, rate: 2/hour, shadow: true}\n")
	for range 5 {
		res, err := r.Check(t.Context(), Request{Client: "acme"})
		if err != nil || !res.Allowed || len(res.Limits) != 1 || res.Name != "api" {
			t.Fatalf("got %+v, %v", res, err)
		}
	}
	if got := r.metric("decisions_total", "shadowed"); got != 3 {
		t.Errorf("%v shadowed, want 3", got)
	}
}

func TestSetPolicyChecksTheVersion(t *testing.T) {
	t.Parallel()
	r := startRig(t, liveFile(t, 10))
	first := r.PolicyInfo()
	second, err := r.SetPolicy(rigParse(t, liveText(20)), first.Version)
	if err != nil || second.Source != SourceAPI || second.Version == first.Version || second.OwnVersion != first.Version {
		t.Fatalf("got %+v, %v", second, err)
	}
	if _, err := r.SetPolicy(rigParse(t, liveText(30)), first.Version); !errors.Is(err, ErrPolicyChanged) {
		t.Errorf("a stale version gave %v", err)
	}
	for _, bad := range []*policy.Policy{nil, {}} {
		if _, err := r.SetPolicy(bad, ""); err == nil {
			t.Errorf("%+v was taken", bad)
		}
	}
	liveWant(t, 20, r)
	r.mustClose()
	if err := r.ReloadPolicy(); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestVetoHoldsForEverySource(t *testing.T) {
	t.Parallel()
	veto := errors.New("too generous")
	cfg := liveFile(t, 1000)
	cfg.AcceptPolicy = func(p *compiled.Policy) error {
		if p.Limits[0].Tiers[0].Rule.Amount >= 1000 {
			return veto
		}
		return nil
	}
	_, full := newRig(t, cfg)
	if _, err := Start(t.Context(), full); !errors.Is(err, veto) {
		t.Fatalf("Start gave %v", err)
	}
	liveWrite(t, cfg.PolicyFile, liveText(10))
	easy := startRig(t, liveFile(t, 10))
	picky := startRig(t, cfg, easy)
	awaitFormed(t, easy, picky)
	if _, err := picky.SetPolicy(rigParse(t, liveText(1000)), ""); !errors.Is(err, veto) {
		t.Errorf("SetPolicy gave %v", err)
	}
	liveWrite(t, cfg.PolicyFile, liveText(1000))
	if err := picky.ReloadPolicy(); !errors.Is(err, veto) {
		t.Errorf("ReloadPolicy gave %v", err)
	}

	liveSet(t, easy, liveText(2000))
	picky.awaitLog("cannot take the cluster's policy")
	liveWant(t, 10, picky)
	liveWant(t, 2000, easy)
	if p, _ := liveProblem(picky, "policy_refused"); p.Detail != veto.Error() || picky.metric("policy_changes_total", "bad_peer") != 1 {
		t.Errorf("the refusal shows as %+v", p)
	}
	liveSet(t, easy, liveText(20))
	liveAwait(t, 20, picky)
	if p, found := liveProblem(picky, "policy_refused"); found {
		t.Errorf("still %+v", p)
	}
}

func TestSharedSettingsHoldNoToken(t *testing.T) {
	t.Parallel()
	const token = "tok-s3cret"
	cfg := liveFile(t, 10)
	cfg.StateDir = t.TempDir()
	r := startRig(t, cfg)
	liveSet(t, r, "clients: {tokens: {"+token+": pro}}\nlimits: [{name: api, by: token, rate: 9/hour, plans: {pro: 99/hour}}]")
	for _, s := range []Subject{{Token: token}, {Key: token}} {
		_, err := r.SetOverride(t.Context(), s, Override{Block: true}, time.Hour)
		resetErr := r.ResetUsage(t.Context(), "api", s)
		if err := errors.Join(err, resetErr); err != nil {
			t.Fatal(err)
		}
	}
	all := fmt.Sprint(r.Overrides())
	for _, d := range r.engine.Documents() {
		all += d.Name + string(d.Value)
	}
	r.mustClose()
	all += r.output.String() + string(storedSnapshot(t, cfg.StateDir))
	if strings.Contains(all, token) || !strings.Contains(all, policy.DigestToken(token).Hex()) {
		t.Errorf("want the digest and not the token in:\n%s", all)
	}
	for _, line := range []string{"policy changed", "override set", "usage reset"} {
		if r.logged(line) == 0 {
			t.Errorf("%q was not logged", line)
		}
	}
}

// The time is logged and not asserted, as it depends on the machine's load.
func TestChangeReachesTwentyNodes(t *testing.T) {
	nodes, files := make([]*Node, 20), make([]string, 20)
	for i := range nodes {
		cfg := liveFile(t, 1_000_000)
		cfg.GossipBind, cfg.ClusterName, cfg.Logger = "127.0.0.1:0", t.Name(), slog.New(slog.DiscardHandler)
		cfg.MaxHold, cfg.MaxKeys = 50*time.Millisecond, 10_000
		for _, seed := range nodes[:i] {
			cfg.GossipJoin = append(cfg.GossipJoin, seed.GossipAddr())
		}
		n, err := Start(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		nodes[i], files[i] = n, cfg.PolicyFile
	}
	defer func() {
		var closing sync.WaitGroup
		for _, n := range nodes {
			if n != nil {
				closing.Go(func() { _ = n.Close() })
			}
		}
		closing.Wait()
	}()
	for _, n := range nodes {
		awaitEqual(t, "ready with all members", true, func() bool { return n.Ready() && n.Members() == len(nodes) })
	}

	var admitted, failed atomic.Int64
	var done atomic.Bool
	var load sync.WaitGroup
	stop := func() { done.Store(true); load.Wait() }
	defer stop()
	for _, n := range nodes {
		load.Go(func() {
			for ; !done.Load(); time.Sleep(10 * time.Millisecond) {
				if d, err := n.Allow(t.Context(), "api", "alice"); err != nil || !d.Allowed {
					failed.Add(1)
				} else {
					admitted.Add(1)
				}
			}
		})
	}
	for i, how := range []string{"the API", "a reload", "a file edit"} {
		before, amount := admitted.Load(), int64(2_000_000+i)
		awaitEqual(t, "traffic", true, func() bool { return admitted.Load() > before+40 })
		began := time.Now()
		var err error
		switch i {
		case 0:
			_, err = nodes[7].SetPolicy(rigParse(t, liveText(amount)), "")
		case 1:
			liveWrite(t, files[11], liveText(amount))
			err = nodes[11].ReloadPolicy()
		default:
			liveWrite(t, files[19], liveText(amount))
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, n := range nodes {
			awaitEqual(t, "the amount", amount, func() int64 { return liveAmount(n) })
		}
		t.Logf("a change by %s was in force on all %d nodes after %v", how, len(nodes), time.Since(began).Round(time.Millisecond))
	}
	stop()
	for _, n := range nodes {
		awaitEqual(t, "usage", admitted.Load(), func() int64 {
			u, err := n.Usage(t.Context(), "api", Subject{Key: "alice"})
			if err != nil {
				t.Fatal(err)
			}
			return u[0].Used
		})
	}
	t.Logf("%d requests were admitted and are counted on every node; %d failed", admitted.Load(), failed.Load())
	if failed.Load() != 0 {
		t.Fail()
	}
}

func TestCalendarQuotaResetsAtLocalMidnight(t *testing.T) {
	t.Parallel()
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Skip(err)
	}
	for _, c := range []struct {
		per   string
		begin time.Time
		hours time.Duration
	}{
		{"month", time.Date(2027, time.February, 1, 0, 0, 0, 0, berlin), 28 * 24},
		{"month", time.Date(2028, time.February, 1, 0, 0, 0, 0, berlin), 29 * 24},
		{"day", time.Date(2027, time.March, 28, 0, 0, 0, 0, berlin), 23},
		{"day", time.Date(2027, time.October, 31, 0, 0, 0, 0, berlin), 25},
	} {
		// A node that is not started has no socket, so it can run on a fake clock.
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(c.begin))
			n := checkStart(t, "limits: [{name: api, rate: 1/%s, algorithm: fixed-window, timezone: Europe/Berlin}]", c.per)
			r := &rig{t: t, Node: n.Node}
			first := r.spend("api", "alice", 2)
			time.Sleep(c.hours*time.Hour - time.Second)
			before := r.spend("api", "alice", 1)
			time.Sleep(time.Second)
			if after := r.spend("api", "alice", 2); first != 1 || before != 0 || after != 1 {
				t.Errorf("from %v: admitted %d, then %d just before the end and %d at it", c.begin, first, before, after)
			}
		})
	}
}
