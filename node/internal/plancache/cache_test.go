package plancache

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// database is a source whose contents, delay and health a test controls.
type database struct {
	mu                  sync.Mutex
	plans               map[policy.TokenDigest]string
	delay               time.Duration
	down                bool
	calls, active, peak int
}

func (d *database) Lookup(ctx context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
	var delay time.Duration
	d.with(func() { d.calls++; d.active++; d.peak = max(d.peak, d.active); delay = d.delay })
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.active--
	if d.down || ctx.Err() != nil {
		return policy.Account{}, false, errors.New("connection refused")
	}
	plan, ok := d.plans[token]
	return policy.Account{Plan: plan}, ok, nil
}

func (d *database) with(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *database) set(token, plan string) {
	d.with(func() { d.plans[policy.DigestToken(token)] = plan })
}

func newDatabase(delay time.Duration) *database {
	d := &database{plans: map[policy.TokenDigest]string{}, delay: delay}
	d.set("alice", "pro")
	return d
}

type warningCounter struct {
	slog.Handler
	n atomic.Int64
}

func (w *warningCounter) Enabled(_ context.Context, l slog.Level) bool { return l == slog.LevelWarn }
func (w *warningCounter) Handle(context.Context, slog.Record) error    { w.n.Add(1); return nil }

func start(tb testing.TB, source policy.Source, opts Options) (*Cache, *atomic.Int64) {
	tb.Helper()
	w := &warningCounter{Handler: slog.DiscardHandler}
	opts.Logger = slog.New(w)
	c := New(source, opts)
	tb.Cleanup(c.Close)
	return c, &w.n
}

// expect checks a token's plan, "" for unknown, and how long the answer took.
func expect(t *testing.T, c *Cache, token, plan string, wait time.Duration) {
	t.Helper()
	began := time.Now()
	got, _, answer := c.Lookup(t.Context(), policy.DigestToken(token))
	ok := answer == Found
	if took := time.Since(began); got.Plan != plan || ok != (plan != "") || took != wait {
		t.Errorf("%s: plan %q (found %v) after %v, want %q after %v", token, got.Plan, ok, took, plan, wait)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

const quick = 300 * time.Microsecond

func TestAnswersAreCachedUntilTheyExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(quick)
		c, _ := start(t, db, Options{})
		expect(t, c, "alice", "pro", quick)
		expect(t, c, "bob", "", quick)
		db.set("bob", "free")
		pass(9 * time.Second)
		expect(t, c, "alice", "pro", 0)
		expect(t, c, "bob", "", 0)
		pass(time.Second)
		expect(t, c, "bob", "free", quick)
		if got, want := c.Stats(), (Stats{Known: 2, Lookups: 3}); got != want {
			t.Errorf("stats %+v, want %+v", got, want)
		}
	})
}

func TestSlowMissesShareOneFlightAndOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := start(t, newDatabase(300*time.Millisecond), Options{})
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() { expect(t, c, "alice", "", 250*time.Millisecond) })
		}
		wg.Wait()
		expect(t, c, "alice", "", 0)
		pass(50 * time.Millisecond)
		expect(t, c, "alice", "pro", 0)
		if n := c.Stats().Lookups; n != 1 {
			t.Errorf("%d lookups, want 1", n)
		}
	})
}

func TestStaleEntryIsServedWhileItIsRefreshed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(quick)
		c, _ := start(t, db, Options{})
		expect(t, c, "alice", "pro", quick)
		db.set("alice", "team")
		pass(time.Minute)
		for range 10 {
			expect(t, c, "alice", "pro", 0)
		}
		pass(quick)
		expect(t, c, "alice", "team", 0)

		db.with(func() { clear(db.plans) })
		pass(time.Minute)
		expect(t, c, "alice", "team", 0)
		pass(quick)
		expect(t, c, "alice", "", 0)
		if n := c.Stats().Lookups; n != 3 {
			t.Errorf("%d lookups, want 3", n)
		}
	})
}

func TestOutageKeepsPlansAndWarnsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(quick)
		c, warnings := start(t, db, Options{})
		expect(t, c, "alice", "pro", quick)
		for outage := range int64(2) {
			newcomer := "new" + strconv.FormatInt(outage, 10)
			db.set(newcomer, "pro")
			db.with(func() { db.down = true })
			expect(t, c, newcomer, "", quick)
			for range 48 {
				pass(time.Hour)
				expect(t, c, "alice", "pro", 0)
				expect(t, c, newcomer, "", quick)
			}
			pass(time.Second + quick)
			db.with(func() { db.down = false })
			expect(t, c, newcomer, "pro", quick)
			if n, st := warnings.Load(), c.Stats(); n != outage+1 || st.Failing {
				t.Errorf("after outage %d: %d warnings, %+v", outage+1, n, st)
			}
		}
	})
}

func TestFlappingSourceWarnsOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(quick)
		c, warnings := start(t, db, Options{})
		for i := range 100 {
			db.with(func() { db.down = i%2 == 0 })
			c.Lookup(t.Context(), policy.DigestToken(strconv.Itoa(i)))
			pass(time.Second)
		}
		if n := warnings.Load(); n != 2 {
			t.Errorf("%d warnings in 100 s, want 2", n)
		}
	})
}

func TestMadeUpTokensAreCappedAndStarveNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const perSecond, seconds = 50, 10
		db := newDatabase(5 * time.Millisecond)
		c, _ := start(t, db, Options{TTL: time.Second, PerSecond: perSecond})
		expect(t, c, "alice", "pro", 5*time.Millisecond)
		pass(time.Second)
		db.set("alice", "team")
		db.set("bob", "pro")

		began := time.Now()
		var flood sync.WaitGroup
		flood.Go(func() {
			for i := range 1000 * seconds {
				flood.Go(func() { c.Lookup(t.Context(), policy.DigestToken(strconv.Itoa(i))) })
				time.Sleep(time.Millisecond)
			}
		})
		pass(5*time.Second + quick)
		expect(t, c, "alice", "pro", 0)
		expect(t, c, "bob", "", 0)
		expect(t, c, "bob", "pro", 5*time.Millisecond)
		synctest.Wait()
		expect(t, c, "alice", "team", 0)
		expect(t, c, "bob", "pro", 0)
		pass(time.Until(began.Add(seconds * time.Second)))
		st := c.Stats()
		flood.Wait()

		const realLookups = 3
		if st.Lookups > perSecond*(seconds+1)+realLookups || st.Dropped < 9000 || st.Known != 2 {
			t.Errorf("after 10,000 made-up tokens: %+v", st)
		}
	})
}

func TestLookupsInFlightAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(time.Second)
		c, _ := start(t, db, Options{Wait: time.Millisecond})
		for i := range 30 {
			expect(t, c, strconv.Itoa(i), "", time.Millisecond)
		}
		pass(time.Minute)
		db.with(func() {
			if db.peak != laneWorkers || db.calls != 30 {
				t.Errorf("%d lookups, %d at once; want 30 and %d", db.calls, db.peak, laneWorkers)
			}
		})
	})
}

func TestTablesAreCappedApart(t *testing.T) {
	s := newShard()
	learn := func(name string, e entry) {
		token := policy.DigestToken(name)
		s.begin(token, 0, func(policy.TokenDigest, bool) bool { return true })
		s.end(token, &e)
	}
	learn("in use", entry{answer: Found, due: time.Hour})
	for i := range 2 * maxKnown {
		learn(strconv.Itoa(i), entry{answer: Found, due: time.Second})
		learn(strconv.Itoa(-1-i), entry{answer: Absent, due: 2 * time.Hour})
	}
	if len(s.known) != maxKnown || len(s.unknown) != maxUnknown || len(s.flights) != 0 {
		t.Errorf("%d known, %d unknown, %d in flight", len(s.known), len(s.unknown), len(s.flights))
	}
	if s.get(policy.DigestToken("in use")).answer != Found {
		t.Error("the token that was renewed last has been evicted")
	}
}

func TestAbsentIsToldFromPending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(time.Second)
		c, _ := start(t, db, Options{})
		answers := func(when string, want Answer) {
			if _, _, got := c.Lookup(t.Context(), policy.DigestToken("bob")); got != want {
				t.Errorf("%s: answer %d, want %d", when, got, want)
			}
			pass(time.Minute)
		}
		answers("before the source answers", Pending)
		db.with(func() { db.down = true })
		answers("while it is asked again", Absent)
		answers("after it has failed", Absent)
	})
}

func TestPanicIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, warnings := start(t, policy.SourceFunc(func(context.Context, policy.TokenDigest) (policy.Account, bool, error) {
			panic("nil map")
		}), Options{})
		for i := range 5 {
			expect(t, c, strconv.Itoa(i), "", 0)
		}
		synctest.Wait()
		if st := c.Stats(); st.Failures != 5 || !st.Failing || warnings.Load() != 1 {
			t.Errorf("%d warnings, %+v", warnings.Load(), st)
		}
	})
}

func TestSourceThatIgnoresItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		c, _ := start(t, policy.SourceFunc(func(context.Context, policy.TokenDigest) (policy.Account, bool, error) {
			<-release
			return policy.Account{}, false, nil
		}), Options{})
		expect(t, c, "alice", "", DefaultWait)
		pass(2 * time.Second)
		expect(t, c, "bob", "", 0)
		began := time.Now()
		c.Close()
		c.Close()
		if took := time.Since(began); took != closeGrace {
			t.Errorf("Close took %v, want %v", took, closeGrace)
		}
	})
}

func TestCloseCancelsLookupsQuietly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, warnings := start(t, newDatabase(time.Hour), Options{})
		expect(t, c, "alice", "", DefaultWait)
		began := time.Now()
		c.Close()
		expect(t, c, "bob", "", 0)
		if took := time.Since(began); took != 0 || warnings.Load() != 0 {
			t.Errorf("Close took %v, with %d warnings", took, warnings.Load())
		}
	})
}

func TestHitAllocatesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := start(t, newDatabase(quick), Options{})
		expect(t, c, "alice", "pro", quick)
		longest := string(make([]byte, 256))
		expect(t, c, longest, "", quick)
		ctx := t.Context()
		if n := testing.AllocsPerRun(100, func() {
			c.Lookup(ctx, policy.DigestToken("alice"))
			c.Lookup(ctx, policy.DigestToken(longest))
		}); n != 0 {
			t.Errorf("%v allocations, want 0", n)
		}
	})
}

func BenchmarkHit(b *testing.B) {
	c, _ := start(b, newDatabase(0), Options{})
	ctx, token := b.Context(), policy.DigestToken("alice")
	for answer := Pending; answer != Found; {
		_, _, answer = c.Lookup(ctx, token)
	}
	b.ReportAllocs()
	for b.Loop() {
		c.Lookup(ctx, token)
	}
}
