package plancache

import (
	"bytes"
	"context"
	"encoding/binary"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

func transfer(t testing.TB, from, to *Cache, size int) (chunks int) {
	t.Helper()
	for next, more := (policy.TokenDigest{}), true; more; chunks++ {
		var chunk []byte
		chunk, next = from.Export(next, size)
		more = next != policy.TokenDigest{}
		if _, err := to.Import(chunk); err != nil || len(chunk) > size {
			t.Fatalf("a chunk of %d bytes: %v", len(chunk), err)
		}
	}
	return chunks
}

func TestWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(3 * time.Millisecond)
		patient, _ := start(t, db, Options{Wait: 10 * time.Millisecond})
		expect(t, patient, "alice", "pro", 3*time.Millisecond)
		hasty, _ := start(t, db, Options{Wait: -1})
		expect(t, hasty, "alice", "", 0)
		pass(time.Second)
		expect(t, hasty, "alice", "pro", 0)
	})
}

func TestTermsAreKeptAndHandedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := policy.Account{Client: "caf\xe9\n", Plan: "pro"}
		terms := policy.Terms{Rate: policy.PerMonth(9), Anchor: policy.AnchorOn(time.Now())}
		old, _ := start(t, policy.ContractFunc(func(context.Context, policy.TokenDigest) (policy.Contract, bool, error) {
			return policy.Contract{Account: account, Terms: map[string]policy.Terms{"spend": terms}}, true, nil
		}), Options{})
		down := newDatabase(0)
		down.down = true
		fresh, _ := start(t, down, Options{})
		expect(t, fresh, "alice", "", 0)
		for _, c := range []*Cache{old, fresh} {
			got, table, _ := c.Lookup(t.Context(), policy.DigestToken("alice"))
			if got != account || table.For("spend") != terms {
				t.Errorf("got %+v, %+v", got, table)
			}
			transfer(t, old, fresh, maxChunk)
		}
	})
}

func TestImportKeepsWhatIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(0)
		old, _ := start(t, db, Options{})
		expect(t, old, "alice", "pro", 0)
		db.set("alice", "max")
		fresh, _ := start(t, db, Options{})
		expect(t, fresh, "alice", "max", 0)
		transfer(t, old, fresh, maxChunk)
		expect(t, fresh, "alice", "max", 0)

		chunk, _ := old.Export(policy.TokenDigest{}, maxChunk)
		for _, bad := range []string{"{\n", `{"d":"AA=="}` + "\n", strings.Replace(string(chunk), `"a":0`, `"a":-1`, 1)} {
			c, _ := start(t, db, Options{})
			if added, err := c.Import(append([]byte(bad), chunk...)); added != 1 || err == nil {
				t.Errorf("after %q, %d are added, with error %v", bad, added, err)
			}
		}
		if _, err := fresh.Import(bytes.Repeat(chunk, maxChunk/len(chunk)+1)); err == nil {
			t.Error("a chunk past the cap is accepted")
		}
	})
}

func TestRollingReplace(t *testing.T) { rollingReplace(t, 1200) }

// rollingReplace sends each token once in 20 s, and replaces the node every 30 s.
// Its source sees a steady tokens/60 lookups a second, and could be sent ten times that.
func rollingReplace(t *testing.T, tokens int) {
	const round, ttl = 20, 60
	synctest.Test(t, func(t *testing.T) {
		var lookups atomic.Int64
		source := policy.SourceFunc(func(context.Context, policy.TokenDigest) (policy.Account, bool, error) {
			lookups.Add(1)
			return policy.Account{Plan: "pro"}, true, nil
		})
		opts := Options{TTL: ttl*time.Second - time.Millisecond, PerSecond: tokens / 6}
		c, _ := start(t, source, opts)
		var steady, replaced int64
		for second := range 4 * ttl {
			if second >= 2*ttl && second%30 == 0 {
				fresh, _ := start(t, source, opts)
				if chunks := transfer(t, c, fresh, 16*tokens); chunks < 3 || fresh.Stats().Known != tokens {
					t.Fatalf("%d chunks brought %d tokens", chunks, fresh.Stats().Known)
				}
				c.Close()
				c = fresh
			}
			// Tokens first appear over one TTL, so that their ages are spread evenly.
			for i := range tokens {
				if born := i % ttl; born > second || born%round != second%round {
					continue
				}
				token := policy.DigestToken(string(binary.AppendUvarint(nil, uint64(i))))
				if account, _, _ := c.Lookup(t.Context(), token); account.Plan != "pro" {
					t.Fatalf("at %d s, token %d gets the default plan", second, i)
				}
			}
			pass(time.Second)
			if n := lookups.Swap(0); second >= 2*ttl {
				replaced = max(replaced, n)
			} else if second >= ttl {
				steady = max(steady, n)
			}
		}
		t.Logf("%d tokens: at most %d lookups a second before, and %d through four replacements", tokens, steady, replaced)
		if replaced > steady || replaced == 0 {
			t.Error("the rate of lookups changed")
		}
	})
}
