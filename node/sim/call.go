package sim

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// callMembers asks some members, and passes on their replies once all have come or the
// patience has ended.
func (m *member) callMembers(topic wire.Topic, body []byte, patience time.Duration, to []store.ID, then func([]gossip.Reply)) {
	call := m.engine.Call(m.now(), topic, body, to...)
	done := func() bool {
		select {
		case <-call.Done():
			return true
		default:
			return false
		}
	}
	m.poll(patience, done, func() { then(m.engine.EndCall(call)) })
}
