package transport

import (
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

const (
	// maxLimitSums keeps a member's metadata small, since every announcement of it carries them.
	maxLimitSums = 32
	maxAccepted  = 4096
)

var errUnrelated = errors.New("the two have no limit in common, so they seem to be different services: " +
	"give each service its own -cluster-name, or, if they are one, give every node a -gossip-join")

// filter keeps apart services that have the same cluster name and key, as they do by
// default. They meet when one starts at the address of the other's dead member, which
// is still being tried.
//
// Two sides merge if they have a limit's name in common, or a member in common. Sides
// with neither merge only by invitation: the node that dialled the other as a seed
// accepts one of its members, and so they have a member in common. A member that lists
// no limits fits every side.
type filter struct {
	limits  func() []string // nil accepts everyone
	atStart []uint32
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
	f := &filter{log: log, grace: set.timing.probe, limits: set.Limits, doubtful: make(chan netip.AddrPort, maxAttempts)}
	f.accepted, _ = lru.New[string, struct{}](maxAccepted) // it fails only for a size below 1
	f.accept(memberName(set.ID))
	if f.limits != nil {
		f.atStart = limitSums(f.limits())
	}
	return f
}

func limitSums(names []string) (sums []uint32) {
	for _, name := range names {
		sums = append(sums, crc32.ChecksumIEEE([]byte(name)))
	}
	slices.Sort(sums)
	return sums
}

// meta is what follows the start time in a member's metadata: a count, and that many
// checksums of limits' names. Readers ignore what follows them.
func (f *filter) meta() []byte {
	sums := f.atStart[:min(len(f.atStart), maxLimitSums)]
	meta := []byte{byte(len(sums))}
	for _, sum := range sums {
		meta = binary.BigEndian.AppendUint32(meta, sum)
	}
	return meta
}

func listedSums(n *memberlist.Node) (sums []uint32) {
	if len(n.Meta) <= startTimeSize {
		return nil
	}
	count, rest := int(n.Meta[startTimeSize]), n.Meta[startTimeSize+1:]
	for i := range min(count, len(rest)/4) {
		sums = append(sums, binary.BigEndian.Uint32(rest[4*i:]))
	}
	return sums
}

func (f *filter) accept(name string) { f.accepted.Add(name, struct{}{}) }

// fits reports whether n has, or may have, a limit in common with this member.
func (f *filter) fits(n *memberlist.Node) bool {
	theirs := listedSums(n)
	if len(theirs) == 0 || len(f.atStart) == 0 {
		return true
	}
	ours := slices.Concat(f.atStart, limitSums(f.limits()))
	return slices.ContainsFunc(theirs, func(sum uint32) bool { return slices.Contains(ours, sum) })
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
	return errors.New("its limits are unknown here")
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
