package node_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	keptPolicy = `
limits:
  - {name: spend, by: client, rate: 1000000/month, algorithm: fixed-window}
  - {name: brief, by: client, rate: 1000/hour, explicit: true}
  - {name: login, by: client, rate: 1/hour, ban: 12h, explicit: true}
`
	saveInterval = 30 * time.Second
	aDay         = 24 * time.Hour
)

var january = time.Date(2026, time.January, 2, 0, 0, 0, 0, time.UTC)

// database is a node.State in memory, for one cluster.
type database struct {
	mu            sync.Mutex
	value         []byte
	revision      int64
	down          bool
	reads, writes int    // of the whole value
	beforeSave    func() // runs once
}

var errDown = errors.New("the database is down")

func (d *database) Load(_ context.Context, _ string, have int64) ([]byte, int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.down {
		return nil, 0, errDown
	}
	if have == d.revision {
		return nil, have, nil
	}
	d.reads++
	return d.value, d.revision, nil
}

func (d *database) Save(_ context.Context, _ string, value []byte, old, next int64) (bool, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.beforeSave != nil {
		d.beforeSave()
		d.beforeSave = nil
	}
	if d.down {
		return false, errDown
	}
	if old != d.revision {
		return false, nil
	}
	d.value, d.revision = value, next
	d.writes++
	return true, nil
}

func (d *database) with(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

// afterKill returns the database as it would stay if every node were killed now.
func (d *database) afterKill() (left *database) {
	d.with(func() { left = &database{value: d.value, revision: d.revision} })
	return left
}

// story is one life of a cluster.
type story struct {
	*nodetest.Cluster
	t *testing.T
}

func parsed(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// begin starts a cluster with a node for each configuration.
func begin(t *testing.T, at time.Time, nodes ...node.Config) story {
	t.Helper()
	nodes[0].Policy = parsed(t, keptPolicy)
	c, err := nodetest.Start(nodetest.Config{Node: nodes[0], Start: at})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() }) // some end with their database down
	s := story{c, t}
	for _, cfg := range nodes[1:] {
		s.add(cfg)
	}
	return s
}

func on(db *database, nodes int) []node.Config {
	return slices.Repeat([]node.Config{{State: db}}, nodes)
}

func (s story) add(cfg node.Config) *node.Node {
	s.t.Helper()
	cfg.Policy = parsed(s.t, keptPolicy)
	n, err := s.Add(cfg)
	s.must(err)
	s.Advance(3 * time.Second)
	return n
}

// run moves the clock a second at a time, so that it skips no periodic work.
func (s story) run(d time.Duration) {
	for range d / time.Second {
		s.Advance(time.Second)
	}
}

func (s story) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s story) check(number int, req node.Request) *node.Result {
	s.t.Helper()
	res, err := s.Node(number).Check(s.t.Context(), req)
	s.must(err)
	return res
}

func (s story) spend(number int, cost int64) {
	s.t.Helper()
	if res := s.check(number, node.Request{Client: "acme", Cost: cost}); !res.Allowed {
		s.t.Fatalf("refused: %+v", res.Decision)
	}
}

func (s story) used(number int, limit string) int64 {
	s.t.Helper()
	usage, err := s.Node(number).Usage(s.t.Context(), limit, node.Subject{Client: "acme"})
	s.must(err)
	return usage[0].Used
}

// want checks the budget and the number of gaps on some nodes.
func (s story) want(used int64, gaps int, numbers ...int) {
	s.t.Helper()
	for _, number := range numbers {
		n := s.Node(number)
		if got := s.used(number, "spend"); got != used || len(n.Gaps()) != gaps {
			s.t.Fatalf("node %d has %d and the gaps %v; want %d and %d gaps", number, got, n.Gaps(), used, gaps)
		}
		if hasProblem(n, "usage_incomplete") != (gaps > 0) {
			s.t.Fatalf("node %d has %d gaps, and the problems %v", number, gaps, n.Status().Problems)
		}
	}
}

func hasProblem(n *node.Node, kind node.ProblemKind) bool {
	return slices.ContainsFunc(n.Status().Problems, func(p node.Problem) bool { return p.Kind == kind })
}

func TestWhatMustLastOutlivesTheCluster(t *testing.T) {
	t.Parallel()
	db := new(database)
	s := begin(t, january, on(db, 3)...)
	s.spend(1, 700)
	s.check(1, node.Request{Client: "acme", Limits: []string{"brief"}})
	login := node.Request{Client: "guesser", Limits: []string{"login"}}
	s.check(2, login)
	s.check(2, login)
	_, err := s.Node(0).SetOverride(t.Context(), node.Subject{Client: "mallory"}, node.Override{Block: true}, 300*aDay)
	s.must(err)
	edited, err := s.Node(0).SetPolicy(parsed(t, keptPolicy+"  - {name: added, rate: 5/min, explicit: true}\n"), "")
	s.must(err)
	finished := s.check(0, node.Request{Client: "acme", Cost: 1}).Receipt()
	open := s.check(0, node.Request{Client: "acme", Cost: 1}).Receipt()
	s.must(s.Node(0).FinishReceipt(t.Context(), finished, 200, node.Cost{Units: 20}))
	s.must(s.Close())

	s = begin(t, january.Add(10*time.Minute), on(db, 2)...)
	s.must(s.Node(1).FinishReceipt(t.Context(), finished, 200, node.Cost{Units: 20}))
	s.must(s.Node(1).FinishReceipt(t.Context(), open, 200, node.Cost{Units: 3}))
	s.Advance(time.Second)
	s.want(723, 0, 0, 1)
	if got := s.used(1, "brief"); got != 0 {
		t.Errorf("a limit of an hour was saved, with %d", got)
	}
	if got := s.check(1, login).Reason; got != node.ReasonBanned {
		t.Errorf("the banned client is %v", got)
	}
	if got := s.check(1, node.Request{Client: "mallory"}).Reason; got != node.ReasonBlocked {
		t.Errorf("the blocked client is %v", got)
	}
	if got := s.Node(1).PolicyInfo().Version; got != edited.Version {
		t.Errorf("the policy is %s, and was %s", got, edited.Version)
	}
}

func TestOneMemberWritesAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	db := new(database)
	s := begin(t, january, on(db, 6)...)
	var spent int64
	// At every moment, the database has all that was spent an interval earlier.
	run := func(number int) {
		for range 5 {
			s.spend(number, 10)
			spent += 10
			s.run(saveInterval)
			begin(t, s.Now().Add(time.Minute), on(db.afterKill(), 1)...).want(spent, 1, 0)
		}
	}
	db.with(func() { db.reads, db.writes = 0, 0 })
	run(5)
	db.with(func() {
		if db.reads != 0 || db.writes > 7 {
			t.Errorf("%d reads and %d writes in five intervals", db.reads, db.writes)
		}
		db.writes = 0
	})
	s.must(s.Node(0).Close())
	db.with(func() {
		if db.writes != 0 {
			t.Error("a node wrote as it left, although its peers had its counts")
		}
	})
	run(4)
}

func TestKillOfAllIsAGapOnEveryMemberForGood(t *testing.T) {
	t.Parallel()
	db := new(database)
	s := begin(t, january, on(db, 2)...)
	s.spend(1, 100)
	s.run(saveInterval)
	s.spend(1, 1)
	killed := s.Now()
	db = db.afterKill()

	s = begin(t, killed.Add(time.Hour), on(db, 2)...)
	s.want(100, 1, 0, 1)
	gap := s.Node(1).Status().Gaps[0]
	if gap.From.After(killed) || killed.Sub(gap.From) > saveInterval || gap.To.Before(killed) || gap.To.After(s.Now()) {
		t.Errorf("killed at %v, and %v", killed, gap)
	}
	s.must(s.Close())

	s = begin(t, killed.Add(3*aDay), on(db, 1)...)
	if got := s.Node(0).Gaps(); len(got) != 1 || got[0] != gap || hasProblem(s.Node(0), "usage_incomplete") {
		t.Errorf("three days later the gaps are %v and the problems %v", got, s.Node(0).Status().Problems)
	}
}

// At a million keys, twenty writes one after another would outlast the stop.
func TestNodesThatStopTogetherWriteOnce(t *testing.T) {
	t.Parallel()
	db := new(database)
	s := begin(t, january, on(db, 6)...)
	s.spend(3, 9)
	s.run(time.Second)
	db.with(func() { db.writes = 0 })
	var closing sync.WaitGroup
	for number := range 6 {
		closing.Go(func() { _ = s.Node(number).Close() }) // s.Close returns the errors
	}
	closing.Wait()
	s.must(s.Close())
	if db.writes != 1 {
		t.Errorf("%d writes", db.writes)
	}
	begin(t, january.Add(time.Hour), on(db, 1)...).want(9, 0, 0)
}

// The last snapshot says that the cluster has stopped, which must not stand once it runs again.
func TestKillJustAfterACleanStartIsAGap(t *testing.T) {
	t.Parallel()
	db, folder := new(database), t.TempDir()
	both := node.Config{State: db, StateDir: folder, SnapshotInterval: time.Hour}
	s := begin(t, january, both)
	s.must(s.Close())
	s = begin(t, january.Add(time.Hour), both)
	s.spend(0, 1)
	begin(t, january.Add(2*time.Hour), on(db.afterKill(), 1)...).want(0, 1, 0)
	begin(t, january.Add(2*time.Hour), node.Config{StateDir: copyOf(t, folder)}).want(0, 1, 0)
}

func copyOf(t *testing.T, folder string) string {
	t.Helper()
	to := t.TempDir()
	if err := os.CopyFS(to, os.DirFS(folder)); err != nil {
		t.Fatal(err)
	}
	return to
}

func TestACrashLoopKeepsFewGapsAndHidesNone(t *testing.T) {
	t.Parallel()
	db := new(database)
	const crashes = 80
	var s story
	for i := range crashes + 1 {
		s = begin(t, january.Add(time.Duration(i)*time.Hour), on(db, 1)...)
		db = db.afterKill()
		s.must(s.Close())
	}
	gaps := s.Node(0).Gaps()
	for i := range crashes {
		lost := january.Add(time.Duration(i) * time.Hour)
		if !slices.ContainsFunc(gaps, func(g node.Gap) bool { return g.Overlaps(lost, lost.Add(time.Second)) }) {
			t.Fatalf("no gap covers %v", lost)
		}
	}
	if len(gaps) >= crashes {
		t.Errorf("%d gaps", len(gaps))
	}
}

// scaleDownAndStop spends 6, scales from six nodes to two, spends 100 five days later, and stops all.
func scaleDownAndStop(t *testing.T, nodes []node.Config) (left, stopped time.Time) {
	s := begin(t, january, nodes...)
	for number := range nodes {
		s.spend(number, 1)
	}
	s.run(time.Second)
	for number := 5; number >= 2; number-- {
		s.must(s.Node(number).Close())
	}
	left = s.Now()
	s.Advance(5 * aDay)
	s.spend(1, 100)
	s.must(s.Close())
	return left, s.Now()
}

func TestStaleNodesFirstAreWholeFromTheDatabase(t *testing.T) {
	t.Parallel()
	db := new(database)
	nodes := on(db, 6)
	for i := range nodes {
		nodes[i].StateDir = t.TempDir()
	}
	_, stopped := scaleDownAndStop(t, nodes)
	begin(t, stopped.Add(time.Hour), nodes[4], nodes[5]).want(106, 0, 0, 1)
}

func TestStaleFoldersFirstSayWhatTheyLack(t *testing.T) {
	t.Parallel()
	nodes := make([]node.Config, 6)
	for i := range nodes {
		nodes[i].StateDir = t.TempDir()
	}
	left, stopped := scaleDownAndStop(t, nodes)
	// After three days, no member remembers the streams of those that stopped.
	s := begin(t, stopped.Add(3*aDay), nodes[5], nodes[4], node.Config{})
	s.want(6, 1, 0, 1, 2)
	if gap := s.Node(2).Gaps()[0]; left.Sub(gap.From).Abs() > time.Second || gap.To.Before(stopped) {
		t.Errorf("the nodes left at %v and the rest stopped at %v, and %v", left, stopped, gap)
	}
	s.add(nodes[0])
	s.want(106, 0, 0, 1, 2, 3)
}

func TestDamagedSnapshotIsAGap(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	if err := os.WriteFile(folder+"/snapshot", []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := begin(t, january, node.Config{StateDir: folder})
	s.want(0, 1, 0)
	if gap := s.Node(0).Gaps()[0]; !gap.From.IsZero() {
		t.Errorf("%v, although nothing is known", gap)
	}
}

func TestOutageOfTheDatabaseAcrossADeployLosesNothing(t *testing.T) {
	t.Parallel()
	db := new(database)
	s := begin(t, january, on(db, 1)...)
	db.with(func() { db.down = true })
	s.spend(0, 40)
	fresh := s.add(node.Config{State: db})
	s.must(s.Node(0).Close())
	s.run(saveInterval)
	s.want(40, 0, 1)
	if !hasProblem(fresh, "state_failing") {
		t.Error("the outage is no problem")
	}
	db.with(func() { db.down = false })
	s.run(5 * time.Second)
	if hasProblem(fresh, "state_failing") {
		t.Error("the outage is still a problem")
	}
	begin(t, s.Now().Add(time.Minute), on(db.afterKill(), 1)...).want(40, 1, 0)

	db.with(func() { db.down = true })
	if err := fresh.Close(); !errors.Is(err, errDown) {
		t.Errorf("the last node's Close returned %v", err)
	}
}

func TestClusterThatStartsWithoutItsDatabaseMergesLater(t *testing.T) {
	t.Parallel()
	db := new(database)
	s := begin(t, january, on(db, 1)...)
	s.spend(0, 500)
	edited, err := s.Node(0).SetPolicy(parsed(t, keptPolicy+"  - {name: added, rate: 5/min, explicit: true}\n"), "")
	s.must(err)
	s.must(s.Close())

	db.with(func() { db.down = true })
	s = begin(t, january.Add(2*aDay), on(db, 3)...)
	s.spend(2, 7)
	s.run(time.Minute)
	s.want(7, 1, 0, 1, 2)
	db.with(func() { db.down = false })
	s.run(5 * time.Second)
	s.want(507, 0, 0, 1, 2)
	if got := s.Node(2).PolicyInfo().Version; got != edited.Version {
		t.Errorf("the policy is %s, and was %s", got, edited.Version)
	}
}

// The two clusters are the sides of a partition. One writes between the other's read and write.
func TestNoWriteReplacesWhatItHasNotMerged(t *testing.T) {
	t.Parallel()
	far := new(database)
	other := begin(t, january, on(far, 1)...)
	other.spend(0, 30)
	other.must(other.Close())

	db := new(database)
	s := begin(t, january.Add(time.Minute), on(db, 2)...)
	s.spend(1, 4)
	db.with(func() { db.beforeSave = func() { db.value, db.revision = far.value, far.revision } })
	s.run(2 * saveInterval)
	s.want(34, 0, 0, 1)
	s.must(s.Close())
	begin(t, january.Add(time.Hour), on(db, 1)...).want(34, 0, 0)
}

func TestWhatCannotBeMergedIsLeftAlone(t *testing.T) {
	t.Parallel()
	large := new(database)
	s := begin(t, january, on(large, 1)...)
	for i := range 200 {
		s.check(0, node.Request{Client: strings.Repeat("c", 1+i)})
	}
	s.must(s.Close())
	for why, db := range map[string]*database{"damaged": {value: []byte("damaged"), revision: 1}, "-max-keys": large.afterKill()} {
		s := begin(t, january.Add(time.Hour), node.Config{State: db, MaxKeys: 100})
		s.run(2 * saveInterval)
		if !hasProblem(s.Node(0), "state_failing") || len(s.Node(0).Gaps()) != 1 {
			t.Errorf("%s: the status is %+v", why, s.Node(0).Status())
		}
		if err := s.Close(); err == nil || !strings.Contains(err.Error(), why) || db.writes > 0 {
			t.Errorf("%s: %d writes, and Close returned %v", why, db.writes, err)
		}
	}
}

// Real sockets reorder the goodbyes of nodes that stop at one moment.
func TestStopOfAllAtOnceIsNoGap(t *testing.T) {
	t.Parallel()
	cfg := node.Config{
		Policy: parsed(t, keptPolicy), State: new(database), ClusterName: t.Name(),
		GossipBind: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
	}
	s := story{t: t}
	for life := range 4 {
		var nodes []*node.Node
		cfg.GossipJoin = nil
		for range 6 {
			n, err := node.Start(t.Context(), cfg)
			s.must(err)
			t.Cleanup(func() { _ = n.Close() }) // its error is checked below
			s.must(n.WaitReady(t.Context()))
			nodes = append(nodes, n)
			cfg.GossipJoin = append(cfg.GossipJoin, n.GossipAddr())
		}
		usage, err := nodes[0].Usage(t.Context(), "spend", node.Subject{Client: "acme"})
		s.must(err)
		if used := usage[0].Used + usage[0].Previous; used != int64(6*life) || len(nodes[0].Gaps()) > 0 {
			t.Fatalf("after %d stops, %d are used, and the gaps are %v", life, used, nodes[0].Gaps())
		}
		var closing sync.WaitGroup
		for _, n := range nodes {
			closing.Go(func() {
				_, err := n.Check(t.Context(), node.Request{Client: "acme"})
				if err := errors.Join(err, n.Close()); err != nil {
					t.Error(err)
				}
			})
		}
		closing.Wait()
	}
}
