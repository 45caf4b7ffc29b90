package transport

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
)

func policies(versions ...string) func() []string { return func() []string { return versions } }

func seeds(nodes ...testNode) (addrs []string) {
	for _, n := range nodes {
		addrs = append(addrs, n.Addr())
	}
	return addrs
}

// threeWithOneKilled returns the survivors, and the address of the dead member.
func threeWithOneKilled(t *testing.T, deadWasSeed bool) (a, b testNode, addr string) {
	cfg := Config{timing: brisk, Policies: policies("api")}
	first := start(t, cfg)
	cfg.Join = seeds(first)
	b, last := start(t, cfg), start(t, cfg)
	converge(t, first, b, last)
	if deadWasSeed {
		first, last = last, first
	}
	last.crash()
	return first, b, last.Addr()
}

func TestUnrelatedServiceAtADeadMembersAddress(t *testing.T) {
	for _, deadWasSeed := range []bool{false, true} {
		t.Run(fmt.Sprint("seed=", deadWasSeed), func(t *testing.T) {
			a, b, addr := threeWithOneKilled(t, deadWasSeed)
			other := start(t, Config{timing: brisk, Bind: addr, Policies: policies("mail")})
			// Gossip is no join, and goes to a dead member's address for a while.
			_ = a.list.UpdateNode(time.Millisecond) // it goes out whether or not this waits for it
			eventually(t, "both sides warn", func() bool {
				return strings.Contains(a.logged()+b.logged(), errUnrelated.Error()) && strings.Contains(other.logged(), errUnrelated.Error())
			})
			tries := func() uint64 { return a.Stats().JoinFailures + b.Stats().JoinFailures }
			failures := tries()
			eventually(t, "the address has been tried again", func() bool { return tries() > failures+3 })
			converge(t, a, b)
			if other.history() != "" {
				t.Errorf("the other service saw the events %q", other.history())
			}
		})
	}
}

func TestUnrelatedClusterAtADeadMembersAddress(t *testing.T) {
	a, b, addr := threeWithOneKilled(t, false)
	x := start(t, Config{Policies: policies("mail")})
	y := start(t, Config{Bind: addr, Join: seeds(x), Policies: policies("mail")})
	eventually(t, "the cluster warns", func() bool { return strings.Contains(a.logged()+b.logged(), errUnrelated.Error()) })
	converge(t, a, b)
	converge(t, x, y)
}

func TestRestartedSeedRejoins(t *testing.T) {
	a, b, addr := threeWithOneKilled(t, true)
	converge(t, a, b, start(t, Config{Bind: addr, Policies: policies("api")}))
}

// The members show the policy that they started with, and the seed has only the new one.
func TestRestartedSeedRejoinsAfterALiveChange(t *testing.T) {
	var name atomic.Value
	name.Store("api")
	first := start(t, Config{Policies: policies("api")})
	a := start(t, Config{timing: brisk, Join: seeds(first), Policies: func() []string { return []string{name.Load().(string)} }})
	converge(t, first, a)
	name.Store("public")
	first.crash()
	converge(t, a, start(t, Config{Bind: first.Addr(), Policies: policies("public")}))
}

func TestRollingDeployThatChangesThePolicy(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2, 3}, {3, 2, 1, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			nodes := []testNode{start(t, Config{Policies: policies("api")})}
			for range 3 {
				nodes = append(nodes, start(t, Config{Join: seeds(nodes[0]), Policies: policies("api")}))
			}
			converge(t, nodes...)
			for _, i := range order {
				cfg := Config{Bind: nodes[i].Addr(), Policies: policies("public")}
				if i > 0 {
					cfg.Join = seeds(nodes[0])
				}
				must(t, nodes[i].Close(t.Context()))
				nodes[i] = start(t, cfg)
				converge(t, nodes...)
			}
		})
	}
}

// Until a second new node starts, nothing tells the seed from an unrelated service.
func TestDeployByKillThatChangesThePolicy(t *testing.T) {
	a, b, addr := threeWithOneKilled(t, true)
	first := start(t, Config{Bind: addr, Policies: policies("public")})
	b.crash()
	converge(t, a, first, start(t, Config{Join: seeds(first), Policies: policies("public")}))
}

func TestJoinerWithAnotherPolicyIsAMemberWhenSeedsAreTried(t *testing.T) {
	a := start(t, Config{Policies: policies("api")})
	b := start(t, Config{Join: seeds(a), Policies: policies("public")})
	<-b.SeedsTried()
	if len(b.Members()) != 2 {
		t.Errorf("members: %v", b.Members())
	}
	converge(t, a, b)
	if log := a.logged() + b.logged(); log != "" {
		t.Errorf("an invited join logged:\n%s", log)
	}
}

func TestMetadataOfAnyLength(t *testing.T) {
	t.Parallel()
	f := &filter{policies: policies("api"), mark: markOf("api")}
	meta := append(make([]byte, startTimeSize), f.mark...)
	whole := len(meta)
	meta = append(meta, "a later field"...)
	for size := range len(meta) + 1 {
		if fits := f.fits(&memberlist.Node{Meta: meta[:size]}); fits != (size >= whole) {
			t.Errorf("the first %d bytes fit: %v", size, fits)
		}
	}
}
