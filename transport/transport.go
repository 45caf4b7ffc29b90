// Package transport carries opaque messages between the members of a cluster
// and says who those members are. It is the only importer of memberlist.
//
// Delivery is never promised: a message may be lost, repeated or reordered.
// With a key, messages are encrypted and authenticated, but a recorded one can
// be replayed, so their effect must be idempotent.
//
// [Start] makes a member, which tells a [Handler] what arrives and who comes and goes.
// [Transport.Send] is for small messages, and [Transport.SendReliable] for large ones.
//
// To memberlist's membership and failure detection it adds:
//   - joining that never ends, so that a partition heals and a seed may start late;
//   - one member for each address, and a leave told apart from a failure;
//   - keys that are read again when their file changes;
//   - a guard against merging with another service that has the same name and key;
//   - a path for packets that neither blocks nor queues.
//
// Errors name a field of [Config] by gossiplimit's flag for it, such as -gossip-bind for Bind.
package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// MaxPacket is the largest message Send takes. With the longest cluster
	// name and encryption it still fits IPv6's least MTU, of 1,280 bytes.
	MaxPacket = maxDatagram - maxEnvelope
	// MaxReliable is the largest message SendReliable takes.
	MaxReliable = 8 << 20
)

var (
	errClosed        = errors.New("the transport is closed")
	errUnknownMember = errors.New("no such member")
	errSize          = errors.New("the message is empty or too large")
)

// Member is one run of one process. A restart is a new Member.
type Member struct {
	ID   uint64
	Addr string
}

// Handler is told of messages and of other members, never of the local one.
//
// Its methods may run before Start returns, and none runs after Close returns.
// They must be quick, and may call any method of the Transport but Close.
// Joined and Gone run one at a time and alternate for each member. Receive
// runs concurrently with them and with itself, and a message may come from a
// member before its Joined or after its Gone.
type Handler interface {
	// Receive must not keep msg.
	Receive(msg []byte)
	Joined(Member)
	Gone(Member)
}

// Stats counts faults and changes of key since Start.
type Stats struct {
	// RejectingSeeds is how many seeds now turn this member away, for its key or cluster name.
	RejectingSeeds int
	// SendDrops counts messages that Send could not hand to the kernel.
	SendDrops uint64
	// ReliableDrops counts messages that SendReliable refused or failed to write.
	ReliableDrops uint64
	// ReceiveDrops counts membership packets and streams that met a full queue.
	ReceiveDrops uint64
	// Rejected counts packets and streams with a wrong key, cluster name or form,
	// or from an unrelated service.
	Rejected uint64
	// JoinFailures counts failed lookups of, and attempts on, seeds and lost members.
	JoinFailures uint64
	// KeyReloads and KeyErrors count good and bad changes of the key file.
	KeyReloads, KeyErrors uint64
}

type counters struct {
	sendDrops, reliableDrops, receiveDrops, rejected atomic.Uint64
	joinFailures, keyReloads, keyErrors              atomic.Uint64
}

// Transport is one member's end of the cluster. It is safe for concurrent use.
type Transport struct {
	set     settings
	count   counters
	log     *logger
	sockets *sockets
	roster  *roster
	filter  *filter
	outbox  *outbox
	joiner  *joiner
	list    *memberlist.Memberlist

	stop     context.CancelFunc // ends joining, and the watch on the keys
	wg       sync.WaitGroup
	closed   atomic.Bool
	once     sync.Once
	closeErr error
}

// Start binds the gossip address and returns; joining goes on in the
// background. ctx bounds only the lookup of host names in Bind and Advertise.
func Start(ctx context.Context, cfg Config, h Handler) (*Transport, error) {
	set, err := cfg.resolve(ctx)
	if err != nil {
		return nil, err
	}
	t := &Transport{set: set}
	t.log = &logger{out: set.Logger, count: &t.count}
	var keys *keyring
	if set.KeyFile != "" {
		if keys, err = loadKeyring(set.KeyFile); err != nil {
			return nil, err
		}
	}
	if t.sockets, err = listen(set, newEnvelope(set.Cluster, keys), t.log, &t.count); err != nil {
		return nil, err
	}
	t.filter = newFilter(set, t.log)
	t.roster = newRoster(set.ID, t.sockets.advertise, h, t.log)
	t.roster.meta = t.filter.mark

	mc := memberlist.DefaultLANConfig()
	mc.Name = memberName(set.ID)
	mc.Label = set.Cluster
	mc.Transport = t.sockets
	mc.Delegate, mc.Events, mc.Ping = t.roster, t.roster, t.roster
	mc.Merge, mc.Alive = t.filter, t.filter
	mc.Logger = log.New(t.log, "", 0)
	mc.EnableCompression = false // it allocates 80 KB a packet
	mc.UDPBufferSize = maxDatagram - unbudgeted
	mc.GossipInterval = set.timing.gossip
	mc.ProbeInterval = set.timing.probe
	mc.ProbeTimeout = set.timing.probe / 2
	mc.GossipToTheDeadTime = 30 * set.timing.probe
	if keys != nil {
		mc.Keyring = keys.ring
	}
	if t.list, err = memberlist.Create(mc); err != nil {
		return nil, errors.Join(fmt.Errorf("start gossip on %s: %w", set.bind, err), t.sockets.Shutdown())
	}

	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	t.stop = stop
	t.outbox = &outbox{send: t.sendStream, count: &t.count, queues: map[uint64]*queue{}}
	t.joiner = newJoiner(t)
	t.sockets.serve(t.roster)
	t.wg.Go(func() { t.joiner.run(life) })
	if keys != nil {
		t.wg.Go(func() { keys.watch(life, set.timing.keyPoll, t.log, &t.count) })
	}
	return t, nil
}

// SeedsTried is closed once a seed has led to another member, or the first
// attempt on every seed has ended. By then the Handler has been told of the
// members found.
func (t *Transport) SeedsTried() <-chan struct{} { return t.joiner.tried }

// Addr is the address at which peers reach this member, with the real port.
func (t *Transport) Addr() string { return t.sockets.advertise.String() }

// Members lists the live members in order of ID, this one included.
func (t *Transport) Members() []Member { return t.roster.members() }

// Send sends msg in one datagram, at best effort. It does not block or keep msg.
func (t *Transport) Send(to uint64, msg []byte) error {
	p, err := t.route(to, len(msg), MaxPacket)
	if err == nil {
		err = t.sockets.send(p.addr, p.Addr, typeUser, msg)
	}
	if err != nil {
		t.count.sendDrops.Add(1)
	}
	return err
}

// SendReliable queues msg to be sent over TCP, and takes ownership of it. It
// does not block, and nil proves no delivery: when a message to a member
// fails, those queued behind it for that member are dropped too.
func (t *Transport) SendReliable(to uint64, msg []byte) error {
	p, err := t.route(to, len(msg), MaxReliable)
	if err == nil {
		err = t.outbox.add(p, msg)
	}
	if err != nil {
		t.count.reliableDrops.Add(1)
	}
	return err
}

func (t *Transport) sendStream(to *peer, msg []byte) error {
	err := t.list.SendReliable(&memberlist.Node{Name: memberName(to.ID), Addr: to.addr.Addr().AsSlice(), Port: to.addr.Port()}, msg)
	if err != nil {
		t.log.debug("cannot send a reliable message", "to", to.Addr, "error", err)
	}
	return err
}

func (t *Transport) route(to uint64, size, limit int) (*peer, error) {
	if t.closed.Load() {
		return nil, errClosed
	}
	if size == 0 || size > limit {
		return nil, errSize
	}
	p := t.roster.peers()[to]
	if p == nil {
		return nil, errUnknownMember
	}
	return p, nil
}

// Drain delivers the datagrams that have already arrived, or the first 256. A process
// that has been short of CPU calls it before it takes silence for an answer, since
// its reader may simply not have run yet.
//
// It stops early once done, which may be nil, is closed. The Handler must not call it.
// On systems other than Unix it does nothing.
func (t *Transport) Drain(done <-chan struct{}) {
	t.sockets.inbox.Lock()
	defer t.sockets.inbox.Unlock()
	for range maxDrained {
		select {
		case <-done:
			return
		default:
		}
		if !t.sockets.receiveNow() {
			return
		}
	}
}

// Stats reads the counters.
func (t *Transport) Stats() Stats {
	c := &t.count
	return Stats{
		RejectingSeeds: t.joiner.rejections.count(),
		SendDrops:      c.sendDrops.Load(), ReliableDrops: c.reliableDrops.Load(),
		ReceiveDrops: c.receiveDrops.Load(), Rejected: c.rejected.Load(),
		JoinFailures: c.joinFailures.Load(),
		KeyReloads:   c.keyReloads.Load(), KeyErrors: c.keyErrors.Load(),
	}
}

// Close writes out queued reliable messages, leaves the cluster and frees
// everything. It cuts the first two steps short to meet ctx's deadline, which
// is no error, and takes under four seconds without one. It may be repeated.
//
// If memberlist is probing a silent peer, its goroutine waits out the probe, for
// at most eight seconds more. It holds no socket and calls nothing.
func (t *Transport) Close(ctx context.Context) error {
	t.once.Do(func() {
		t.closed.Store(true)
		t.stop()
		t.flush(ctx)
		t.leave(ctx)
		t.closeErr = t.shutdown()
	})
	return t.closeErr
}

func (t *Transport) flush(ctx context.Context) {
	ctx, flushed := context.WithTimeout(ctx, budget(ctx, 3*time.Second))
	t.wg.Go(func() {
		t.outbox.close()
		flushed()
	})
	<-ctx.Done()
}

func (t *Transport) leave(ctx context.Context) {
	peers := t.roster.peers()
	// memberlist's events do not tell a leave from a failure, so say it directly.
	for _, p := range peers {
		_ = t.sockets.send(p.addr, p.Addr, typeBye, binary.BigEndian.AppendUint64(nil, t.set.ID)) // if lost, the broadcast below stands in
	}
	// Leave(0) would wait for ever. Its only error is that the broadcast was
	// not repeated often enough in time, as when the peers are leaving too.
	if wait := budget(ctx, 3*t.set.timing.gossip); wait > 0 && len(peers) > 0 {
		_ = t.list.Leave(wait)
	}
}

func (t *Transport) shutdown() error {
	t.log.muted.Store(true)
	t.roster.close()
	err := t.list.Shutdown() // which shuts down the sockets
	t.wg.Wait()
	return err
}

// budget is the time one step of Close may take: at most limit, and half of
// what ctx has left, so that the later steps get their turn.
func budget(ctx context.Context, limit time.Duration) time.Duration {
	if ctx.Err() != nil {
		return 0
	}
	if deadline, ok := ctx.Deadline(); ok {
		return min(limit, time.Until(deadline)/2)
	}
	return limit
}
