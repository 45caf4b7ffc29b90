package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
)

func quietLogger() *logger { return &logger{out: slog.New(slog.DiscardHandler)} }

func TestStartsAloneThenFollowsDNS(t *testing.T) {
	a := start(t, Config{})
	var published atomic.Bool
	b := start(t, Config{
		Join: []string{fmt.Sprint("peers.test:", a.sockets.bound.Port())},
		lookup: func(context.Context, string, string) ([]netip.Addr, error) {
			if !published.Load() {
				return nil, errors.New("no such host")
			}
			return []netip.Addr{netip.MustParseAddr("::ffff:127.0.0.1"), a.sockets.bound.Addr()}, nil
		},
	})
	<-b.SeedsTried()
	eventually(t, "it has tried again", func() bool { return b.Stats().JoinFailures > 3 })
	published.Store(true)
	converge(t, a, b)
	if log := b.logged(); strings.Count(log, "\n") != 1 || !strings.Contains(log, "starting alone") || !strings.Contains(log, "no such host") {
		t.Errorf("want one warning with its cause, got:\n%s", log)
	}
}

// On a busy machine a retry can get to a seed before the first try does. A node that
// took that for the end of its first try would be ready without the cluster's counts.
func TestFirstTryOfASeedDoesNotYieldToARetry(t *testing.T) {
	t.Parallel()
	a := start(t, Config{})
	dialling := make(chan struct{})
	dial := sync.OnceFunc(func() {
		close(dialling)
		time.Sleep(100 * time.Millisecond) // a slow network
	})
	var lookups atomic.Int64
	b := start(t, Config{
		Join: []string{fmt.Sprint("peers.test:", a.sockets.bound.Port())},
		lookup: func(context.Context, string, string) ([]netip.Addr, error) {
			if lookups.Add(1) == 1 {
				<-dialling
			}
			return []netip.Addr{a.sockets.bound.Addr()}, nil
		},
		Reachable: func(string) bool { dial(); return true },
	})
	<-b.SeedsTried()
	if members := b.Members(); len(members) != 2 {
		t.Errorf("the first try ended with the members %v", members)
	}
}

func TestSeedWithNoPort(t *testing.T) {
	for _, at := range []string{"the node's own port", "the usual port"} {
		t.Run(at, func(t *testing.T) {
			a, stopped := start(t, Config{}), start(t, Config{})
			stopped.crash()
			own, usual := a.sockets.bound.Port(), stopped.sockets.bound.Port()
			if at == "the usual port" {
				own, usual = usual, own
			}
			host, err := net.Listen("tcp", "127.0.0.2:0")
			if err != nil {
				t.Skip("this system has one loopback address")
			}
			must(t, host.Close())
			b := start(t, Config{
				Bind: fmt.Sprint("127.0.0.2:", own), Join: []string{"peers.test"}, usualPort: usual,
				lookup: func(context.Context, string, string) ([]netip.Addr, error) {
					return []netip.Addr{a.sockets.bound.Addr(), netip.MustParseAddr("127.0.0.2")}, nil
				},
			})
			converge(t, a, b)
			eventually(t, "a round counts no failure at the unused port", func() bool {
				failures := b.Stats().JoinFailures
				return b.joiner.trySeeds(t.Context()) == nil && b.Stats().JoinFailures == failures
			})
			if log := b.logged(); log != "" {
				t.Errorf("a healthy node logged:\n%s", log)
			}
		})
	}
}

func TestOwnAddressIsNoSeed(t *testing.T) {
	old := start(t, Config{})
	old.crash()
	var dialled atomic.Bool
	a := start(t, Config{Bind: old.Addr(), Join: []string{old.Addr()}, Reachable: func(string) bool {
		dialled.Store(true)
		return true
	}})
	<-a.SeedsTried()
	if dialled.Load() || a.logged() != "" {
		t.Errorf("dialled itself: %v; log: %s", dialled.Load(), a.logged())
	}
}

func TestTwentyFindALateSeedQuietly(t *testing.T) {
	var up atomic.Bool
	seed := start(t, Config{})
	nodes := []testNode{seed}
	for range 19 {
		nodes = append(nodes, start(t, Config{Join: []string{seed.Addr()}, Reachable: func(string) bool { return up.Load() }}))
	}
	up.Store(true)
	converge(t, nodes...)
	if log := seed.logged(); log != "" {
		t.Errorf("a healthy node logged:\n%s", log)
	}
}

func TestPartitionHealsAfterMemberlistForgets(t *testing.T) {
	t.Parallel()
	var cut atomic.Pointer[[]string]
	cut.Store(new([]string))
	var nodes []testNode
	var sent atomic.Int64 // from the first node, within its side
	for i := range 4 {
		nodes = append(nodes, start(t, Config{timing: brisk, Reachable: func(addr string) bool {
			left := *cut.Load()
			if i == 0 && slices.Contains(left, addr) {
				sent.Add(1)
			}
			return len(left) == 0 || slices.Contains(left, addr) == (i < 2)
		}}))
		// No node has a seed, so only the addresses of lost members can heal this.
		_, err := nodes[i].list.Join([]string{nodes[0].Addr()})
		must(t, err)
	}
	converge(t, nodes...)
	cut.Store(&[]string{nodes[0].Addr(), nodes[1].Addr()})
	converge(t, nodes[:2]...)
	converge(t, nodes[2:]...)
	// memberlist gossips to the dead for 30 probe intervals. In each, it probes the one live
	// peer once and answers that peer's probe once.
	since := sent.Load()
	eventually(t, "memberlist has given up", func() bool { return sent.Load() > since+100 })
	eventually(t, "the loss is logged", func() bool { return strings.Contains(nodes[0].logged(), "lost a member") })
	cut.Store(new([]string))
	converge(t, nodes...)
	eventually(t, "nobody is sought", func() bool { return len(nodes[0].roster.missing()) == 0 })
}

func TestRestartReplacesTheOldMemberAtOnce(t *testing.T) {
	a := start(t, Config{})
	old := start(t, Config{Join: []string{a.Addr()}})
	converge(t, a, old)
	old.crash()
	fresh := start(t, Config{Bind: old.Addr(), Join: []string{a.Addr()}})
	converge(t, a, fresh)
	if got, want := a.history(), fmt.Sprintf("+%d -%d +%d", old.set.ID, old.set.ID, fresh.set.ID); got != want || a.logged() != "" {
		t.Errorf("events %q, want %q; log: %s", got, want, a.logged())
	}
	exchange(t, a, fresh)
}

func TestRosterInAnyOrderOfEvents(t *testing.T) {
	t.Parallel()
	// Members 1 and 2 share an address, and 2 started later. Member 3 had the local address.
	for _, c := range []struct {
		events, want string
		lost         int
	}{
		{"join1 join2 dead1", "+1 -1 +2", 0},
		{"join2 join1 dead1", "+2", 0},
		{"join1 dead1 join2", "+1 -1 +2", 0},
		{"join1 join2 bye2 dead2 dead1", "+1 -1 +2 -2", 0},
		{"join1 dead1", "+1 -1", 1},
		{"join1 dead1 bye1", "+1 -1", 0}, // news of the leave overtook the goodbye
		{"join1 dead1 join1", "+1 -1 +1", 0},
		{"join1 bye1 ack1 dead1", "+1 -1", 0},
		{"join2 join1 ack1 dead2", "+2 -2 +1", 0}, // the clock stepped back
		{"join3 ack3 dead3", "", 0},
	} {
		h := newRecorder(t)
		r := newRoster(9, netip.MustParseAddrPort("127.0.0.1:9"), h, quietLogger())
		for event := range strings.FieldsSeq(c.events) {
			verb, id := event[:len(event)-1], uint64(event[len(event)-1]-'0')
			n := &memberlist.Node{Name: memberName(id), Addr: net.IPv4(127, 0, 0, 1), Port: 1, Meta: binary.BigEndian.AppendUint64(nil, id)}
			if id == 3 {
				n.Port = 9
			}
			map[string]func(){
				"join": func() { r.NotifyJoin(n) },
				"dead": func() { r.NotifyLeave(n) },
				"ack":  func() { r.NotifyPingComplete(n, 0, nil) },
				"bye":  func() { r.bye(id) },
			}[verb]()
		}
		if h.history() != c.want || len(r.missing()) != c.lost {
			t.Errorf("%s: told %q and seeks %v; want %q and %d", c.events, h.history(), r.missing(), c.want, c.lost)
		}
	}
}

func TestLostMembersAreCapped(t *testing.T) {
	t.Parallel()
	r := newRoster(0, netip.AddrPort{}, newRecorder(t), quietLogger())
	for i := uint16(1); i <= 2*maxLost; i++ {
		n := &memberlist.Node{Name: memberName(uint64(i)), Addr: net.IPv4(127, 0, 0, 1), Port: i, Meta: make([]byte, 8)}
		r.NotifyJoin(n)
		r.NotifyLeave(n)
	}
	if lost := r.missing(); len(lost) != maxLost || slices.MaxFunc(lost, netip.AddrPort.Compare).Port() != 2*maxLost {
		t.Errorf("seeks %v", lost)
	}
}

func TestBothSidesSayWhyAJoinIsRefused(t *testing.T) {
	t.Parallel()
	one, other := keyFile(t, GenerateKey()), keyFile(t, GenerateKey())
	for name, c := range map[string]struct {
		seed, joiner Config
		want         error
	}{
		"wrong key":         {Config{KeyFile: one}, Config{KeyFile: other}, errKey},
		"joiner has no key": {Config{KeyFile: one}, Config{}, errNoKey},
		"seed has no key":   {Config{}, Config{KeyFile: one}, errNoKey},
		"wrong cluster":     {Config{KeyFile: one}, Config{KeyFile: one, Cluster: "staging"}, errCluster},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t, c.seed)
			c.joiner.Join = []string{a.Addr()}
			b := start(t, c.joiner)
			eventually(t, "several attempts are refused", func() bool { return a.Stats().Rejected >= 3 && b.Stats().JoinFailures >= 3 })
			<-b.SeedsTried()
			for _, n := range []testNode{a, b} {
				if times := strings.Count(n.logged(), c.want.Error()); times < 1 || times > 2 || n.history() != "" {
					t.Errorf("events %q, log:\n%s", n.history(), n.logged())
				}
			}
		})
	}
}
