package node

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/transport"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// slowDonor is a ready member whose table takes three seconds to copy.
type slowDonor struct {
	mute
	transport atomic.Pointer[transport.Transport]
	began     time.Time
	done      atomic.Bool
}

func (d *slowDonor) Receive(data []byte) {
	const chunks, pause = 60, 50 * time.Millisecond
	var in wire.Message
	tr := d.transport.Load()
	if new(wire.Codec).Decode(&in, data) != nil {
		return
	}
	out := wire.Message{Echo: in.Sent, Stamp: in.Stamp, Cursor: in.Cursor, Vitals: wire.Vitals{Ready: true, Clock: time.Now().UnixNano()}}
	switch in.Kind {
	case wire.Ping:
		out.Kind = wire.Pong
	case wire.Pull:
		time.Sleep(pause)
		out.Kind, out.Next = wire.Chunk, (in.Cursor+1)%chunks
		d.done.Store(out.Next == 0)
	default:
		return
	}
	for _, m := range tr.Members() {
		if m.Addr == tr.Addr() {
			out.From, out.Sent = m.ID, int64(time.Since(d.began))
		}
	}
	_ = tr.Send(in.From, new(wire.Codec).Append(nil, &out)) // it is asked again
}

func TestACopyThatGoesOnOutlastsTheReadyTimeout(t *testing.T) {
	t.Parallel()
	donor := &slowDonor{began: time.Now()}
	seed := startBare(t, donor)
	donor.transport.Store(seed)
	r := startRig(t, Config{GossipJoin: []string{seed.Addr()}, ReadyTimeout: 2 * time.Second})
	r.awaitReady()
	if !donor.done.Load() {
		t.Error("the node is ready with a part of the counts, so a deploy would stop those that have the rest")
	}
}
