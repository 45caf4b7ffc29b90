package node

import (
	"os"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

const budgetPolicy = "limits: [{name: api, by: token, rate: 100/hour, plans: {pro: 1000/month}}]"

func wantThreeChoices(t *testing.T, err error) {
	t.Helper()
	for _, text := range []string{`"api"`, "-state-dsn-file", "-state-dir FOLDER", "-state-dir none"} {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("the error is %v, which lacks %s", err, text)
		}
	}
}

func TestBudgetWithNoPlaceDoesNotStart(t *testing.T) {
	t.Parallel()
	_, cfg := newRig(t, Config{Policy: rigParse(t, budgetPolicy)})
	_, err := Start(t.Context(), cfg)
	wantThreeChoices(t, err)

	for _, cfg := range []Config{{StateDir: t.TempDir()}, {StateDir: NoStateDir}, {Local: true}} {
		cfg.Policy = rigParse(t, budgetPolicy)
		r := startRig(t, cfg)
		if problems := r.Status().Problems; len(problems) > 0 || r.KeepsState() != cfg.hasFolder() {
			t.Errorf("with the folder %q the problems are %v", cfg.StateDir, problems)
		}
	}
	if _, err := os.Stat(NoStateDir); err == nil {
		t.Error("none was taken for a folder")
	}
}

func TestBudgetWithNoPlaceIsNotAddedLater(t *testing.T) {
	t.Parallel()
	cfg := liveFile(t, 100)
	r := startRig(t, cfg)
	_, err := r.SetPolicy(rigParse(t, budgetPolicy), "")
	wantThreeChoices(t, err)
	if err := os.WriteFile(cfg.PolicyFile, []byte(budgetPolicy), 0o600); err != nil {
		t.Fatal(err)
	}
	wantThreeChoices(t, r.ReloadPolicy())
}

func TestBudgetThatCannotBeRefusedIsAProblem(t *testing.T) {
	t.Parallel()
	monthly := policy.PerMonth(10)
	for name, bring := range map[string]func(*rig) error{
		"peer": func(r *rig) error {
			startRig(t, Config{Policy: rigParse(t, budgetPolicy), StateDir: NoStateDir, ClusterName: r.cfg.ClusterName}, r)
			return nil
		},
		"request": func(r *rig) error {
			_, err := r.Check(t.Context(), Request{Key: "alice", Terms: map[string]policy.Terms{"api": {Rate: monthly}}})
			return err
		},
		"override": func(r *rig) error {
			_, err := r.SetOverride(t.Context(), Subject{Key: "alice"}, Override{Limit: "api", Rate: monthly}, rigPatience)
			return err
		},
	} {
		r := startRig(t, Config{ClusterName: "budget-by-" + name})
		if _, found := liveProblem(r, "budget_not_kept"); found {
			t.Fatal("there is a problem before there is a budget")
		}
		if err := bring(r); err != nil {
			t.Fatal(err)
		}
		r.awaitLog("problem=budget_not_kept")
	}
}

// One that has no peer at first reads its own old snapshot, and takes itself for the whole cluster.
func TestLateJoinLeavesNoGap(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	running := startRig(t, Config{})
	left := startRig(t, Config{StateDir: folder}, running)
	awaitFormed(t, running, left)
	left.mustClose()

	back := startRig(t, Config{StateDir: folder})
	if len(back.Gaps()) != 1 {
		t.Fatalf("alone, its gaps are %v", back.Gaps())
	}
	startRig(t, Config{}, running, back)
	awaitEqual(t, "gaps", 0, func() int { return len(back.Gaps()) })
}

func TestLocalNode(t *testing.T) {
	t.Parallel()
	r, cfg := newRig(t, Config{Local: true})
	cfg.Policy = nil
	var err error
	if r.Node, err = Start(t.Context(), cfg); err != nil {
		t.Fatal(err)
	}
	defer r.mustClose()
	req := Request{Key: "alice", Terms: map[string]policy.Terms{"search": {Rate: policy.PerHour(1)}}, Limits: []string{"search"}}
	for _, want := range []bool{true, false} {
		if res, err := r.Check(t.Context(), req); err != nil || res.Allowed != want {
			t.Fatalf("got %+v, %v", res, err)
		}
	}
	if st := r.Status(); !st.Ready || len(st.Problems) > 0 || r.GossipAddr() != "" {
		t.Errorf("it is at %q, with the status %+v", r.GossipAddr(), st)
	}
}

func TestErrorsOfStartOfferALocalNode(t *testing.T) {
	t.Parallel()
	taken := startRig(t, Config{})
	for name, cfg := range map[string]Config{
		"no policy":       {},
		"a port in use":   {Policy: rigParse(t, rigPolicy), GossipBind: taken.GossipAddr()},
		"local with peer": {Local: true, GossipJoin: []string{taken.GossipAddr()}},
	} {
		if _, err := Start(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "-local") {
			t.Errorf("%s: the error is %v", name, err)
		}
	}
}
