package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/memberlist"
)

const maxAccepted = 4096

var errUnrelated = errors.New("the two have different policies and neither asked to join the other, so they seem to be " +
	"different services: give each service its own -cluster-name, or, if they are one, give every node a -gossip-join")

// filter keeps apart services that have the same cluster name and key, as they do by
// default. They meet when one starts at the address of the other's dead member, which
// is still being tried.
//
// Two sides merge if they have a member in common, or a policy in common, so that meeting
// changes no policy. Sides with neither merge only by invitation: the node that dialled the
// other as a seed accepts one of its members, and so they have a member in common.
type filter struct {
	policies func() []string // never empty
	// mark is of the own policy at start. It is this member's metadata, after the start time.
	mark []byte
	// accepted holds names of members. It outlasts their death, so that a partition
	// heals whatever has become of the limits.
	accepted *lru.Cache[string, struct{}]
	// doubtful gives the addresses of members that gossip spoke of, and that were refused.
	doubtful chan netip.AddrPort

	log           *logger
	grace         time.Duration
	refusingSince atomic.Pointer[time.Time] // nil after a merge
}

func newFilter(set settings, log *logger) *filter {
	f := &filter{log: log, grace: set.timing.probe, policies: set.Policies, doubtful: make(chan netip.AddrPort, maxAttempts)}
	f.accepted, _ = lru.New[string, struct{}](maxAccepted) // it fails only for a size below 1
	f.accept(memberName(set.ID))
	f.mark = markOf(f.policies()[0])
	return f
}

// markOf gives a count of checksums, which is 1, and the checksum of a policy's version.
// Readers ignore what follows.
func markOf(version string) []byte {
	return binary.BigEndian.AppendUint32([]byte{1}, crc32.ChecksumIEEE([]byte(version)))
}

func (f *filter) accept(name string) { f.accepted.Add(name, struct{}{}) }

// fits reports whether n started with a policy that this member has, or started with.
func (f *filter) fits(n *memberlist.Node) bool {
	theirs := n.Meta[min(len(n.Meta), startTimeSize):]
	if bytes.HasPrefix(theirs, f.mark) {
		return true
	}
	return slices.ContainsFunc(f.policies(), func(version string) bool { return bytes.HasPrefix(theirs, markOf(version)) })
}

// NotifyMerge implements memberlist.MergeDelegate. Both ends of a join call it, each
// with all the members that the other knows.
func (f *filter) NotifyMerge(side []*memberlist.Node) error {
	live := slices.DeleteFunc(slices.Clone(side), func(n *memberlist.Node) bool {
		return n.State == memberlist.StateDead || n.State == memberlist.StateLeft
	})
	if len(live) == 0 {
		return nil
	}
	known := slices.ContainsFunc(side, func(n *memberlist.Node) bool { return f.accepted.Contains(n.Name) })
	if !known && !slices.ContainsFunc(live, f.fits) {
		f.warnIfLasting(nodeAddr(live[0]))
		return refusal{member: live[0].Name, size: len(live)}
	}
	f.refusingSince.Store(nil)
	for _, n := range live {
		f.accept(n.Name)
	}
	return nil
}

// warnIfLasting is silent at first, because an invitation also begins with a refusal.
func (f *filter) warnIfLasting(peer netip.AddrPort) {
	now := time.Now()
	f.refusingSince.CompareAndSwap(nil, &now)
	since := f.refusingSince.Load()
	if since != nil && now.Sub(*since) >= f.grace {
		f.log.reject(errUnrelated, peer)
	}
}

// NotifyAlive implements memberlist.AliveDelegate. Gossip does not say who sent it, and
// may have been meant for an address's last holder. So a member that does not fit is
// dialled, and NotifyMerge decides.
func (f *filter) NotifyAlive(n *memberlist.Node) error {
	if f.accepted.Contains(n.Name) || f.fits(n) {
		f.accept(n.Name)
		return nil
	}
	select {
	case f.doubtful <- nodeAddr(n):
	default: // it will be gossiped again
	}
	return errors.New("its policy is unknown here")
}

// refusal is a side that NotifyMerge refused. memberlist passes on only its text.
type refusal struct {
	member string // the name of any one live member
	size   int
}

const refusalFormat = "unrelated member %s in a side of %d"

func (r refusal) Error() string { return fmt.Sprintf(refusalFormat, r.member, r.size) }

func findRefusal(text string) (r refusal, found bool) {
	lead, _, _ := strings.Cut(refusalFormat, "%")
	_, rest, _ := strings.Cut(text, lead)
	_, err := fmt.Sscanf(lead+rest, refusalFormat, &r.member, &r.size)
	return r, err == nil
}
