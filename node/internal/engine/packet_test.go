package engine

import (
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Version 1 of the wire allows batches of 1,208 bytes, which is more than a datagram now takes.
func TestALargeBatchIsPassedOnWhole(t *testing.T) {
	for name, kind := range map[string]wire.Kind{"relayed": wire.Relay, "repaired": wire.Sync} {
		t.Run(name, func(t *testing.T) {
			const sender = 99
			m, spec := newZonedMesh("a", "a"), hourly(100)
			for _, e := range m.engines {
				e.Joined(m.now(), sender)
			}
			m.run(time.Second)
			l := mustLimit(t, m.engines[0], spec)
			var w wire.Writer
			w.Reset(sender)
			cells := []wire.Cell{{Slice: l.Slice(meshEpoch), Replica: sender, Count: 5}}
			keys := 0
			for w.Add(&wire.Record{Key: numbered(keys), Shape: &l.Shape, Cells: cells}, 1208) {
				keys++
			}
			msg := wire.Message{Kind: wire.Sync, From: sender, Sent: m.now()}
			m.engines[1].Receive(m.now(), new(wire.Codec).Append(nil, &msg))
			msg.Kind, msg.Seq, msg.Head, msg.Payload = kind, 1, 1, w.Bytes()
			m.engines[0].Receive(m.now(), new(wire.Codec).Append(nil, &msg))
			if m.deliver(); kind == wire.Sync {
				m.run(15 * store.TendInterval)
			}
			for i := range keys {
				m.wantUsage(t, spec, numbered(i), 5)
			}
			if kind == wire.Sync && m.engines[1].Stats(m.now()).Repairs != 1 {
				t.Error("the batch did not come by repair")
			}
		})
	}
}
