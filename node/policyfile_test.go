package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestConfigMapSwapIsReloadedEveryTime(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	version := func(amount int64) string { return filepath.Join(dir, fmt.Sprintf("..v%d", amount)) }
	swap := func(amount int64) {
		err := os.Mkdir(version(amount), 0o700)
		liveWrite(t, filepath.Join(version(amount), "policy.yaml"), liveText(amount))
		if err := errors.Join(err,
			os.Symlink(filepath.Base(version(amount)), filepath.Join(dir, "..data_tmp")),
			os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")),
			os.RemoveAll(version(amount-1))); err != nil {
			t.Fatal(err)
		}
	}
	swap(1)
	path := filepath.Join(dir, "policy.yaml")
	if err := os.Symlink("..data/policy.yaml", path); err != nil {
		t.Fatal(err)
	}
	r := startRig(t, Config{PolicyFile: path})
	for amount := int64(2); amount <= 4; amount++ {
		swap(amount)
		liveAwait(t, amount, r)
	}
	if got := r.metric("policy_changes_total", ""); got != 3 {
		t.Errorf("%v changes, want 3", got)
	}
}

func TestBadFileLeavesTheOldPolicy(t *testing.T) {
	t.Parallel()
	cfg := liveFile(t, 10)
	r := startRig(t, cfg)
	for i, spoil := range []func(){
		func() { liveWrite(t, cfg.PolicyFile, "") },
		func() { liveWrite(t, cfg.PolicyFile, liveText(99)[:30]) },
		func() { os.Remove(cfg.PolicyFile) },
	} {
		spoil()
		awaitEqual(t, "bad files", float64(i+1), func() float64 { return r.metric("policy_changes_total", "bad_file") })
		liveWant(t, 10, r)
		if p, _ := liveProblem(r, "bad_policy_file"); !strings.Contains(p.Detail, cfg.PolicyFile) {
			t.Errorf("the problem does not name the file: %+v", p)
		}
	}
	if got := r.logged("the old policy stays in force"); got != 3 {
		t.Errorf("%d log lines, want 3", got)
	}
	// Mending the file is no change, so it leaves alone what the API did meanwhile.
	liveSet(t, r, liveText(50))
	liveWrite(t, cfg.PolicyFile, "# mended\r\n"+liveText(10))
	awaitEqual(t, "the problem", 0, func() float64 { return r.metric("problem", "bad_policy_file") })
	liveWant(t, 50, r)
}

func TestValidHalfOfAFileNeverTakesEffect(t *testing.T) {
	t.Parallel()
	cfg := liveFile(t, 10)
	r := startRig(t, cfg)
	text, slowest := liveText(20), time.Duration(0)
	const limits = 16
	for i := range limits {
		began := time.Now()
		text += fmt.Sprintf("  - {name: more%d, rate: 1/s}\n", i)
		liveWrite(t, cfg.PolicyFile, text)
		time.Sleep(stillFor / 8) // a slow writer, which takes twice stillFor in all
		slowest = max(slowest, time.Since(began))
	}
	awaitEqual(t, "limits", limits+1, func() int { return len(r.Policy().Limits) })
	if slowest >= stillFor {
		t.Skipf("the machine held the writer up for %v", slowest)
	}
	if got := r.metric("policy_changes_total", ""); got != 1 {
		t.Errorf("%v changes, want 1", got)
	}
}

func TestAWriteThroughAHardLinkIsSeen(t *testing.T) {
	t.Parallel()
	cfg := liveFile(t, 10)
	other := filepath.Join(t.TempDir(), "other")
	if err := os.Link(cfg.PolicyFile, other); err != nil {
		t.Skip(err)
	}
	r := startRig(t, cfg)
	for _, amount := range []int64{20, 30} {
		liveWrite(t, other, liveText(amount))
		liveAwait(t, amount, r)
	}
}
