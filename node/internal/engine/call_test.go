package engine

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func isDone(c *gossip.Call) bool {
	select {
	case <-c.Done():
		return true
	default:
		return false
	}
}

func TestCallGathersEachMembersReply(t *testing.T) {
	m := newMesh(5)
	caller, ids := m.engines[0], m.engines[0].MemberIDs()
	for _, e := range m.engines[:2] {
		e.Handle(wire.TopicPlans, func(_ int64, body []byte) ([]byte, error) {
			return append([]byte{byte(len(e.MemberIDs()))}, body...), nil // it takes the engine's lock
		})
	}
	m.engines[2].Handle(wire.TopicPlans, func(int64, []byte) ([]byte, error) { return nil, errors.New("no") })
	m.engines[3].Handle(wire.TopicPlans, func(int64, []byte) ([]byte, error) { return make([]byte, wire.MaxBody+1), nil })

	call := caller.Call(m.now(), wire.TopicPlans, []byte("x"), append(ids, 99)...)
	if isDone(call) {
		t.Error("done before any reply")
	}
	m.deliver()
	want := []gossip.Reply{
		{From: ids[0], Body: []byte("\x05x")}, {From: ids[1], Body: []byte("\x05x")},
		{From: ids[2], Err: gossip.ErrDeclined}, {From: ids[3], Err: gossip.ErrDeclined}, {From: ids[4], Err: gossip.ErrDeclined},
		{From: 99, Err: gossip.ErrNoAnswer},
	}
	if got := caller.EndCall(call); !isDone(call) || !reflect.DeepEqual(got, want) {
		t.Errorf("done %v with %v, want %v", isDone(call), got, want)
	}
}

func TestCallEndsWhenTheMemberGoes(t *testing.T) {
	m := newMesh(2)
	caller, peer := m.engines[0], idOf(1)
	call := caller.Call(m.now(), wire.TopicPlans, nil, peer)
	caller.Gone(peer)
	if got := caller.EndCall(call); !isDone(call) || !errors.Is(got[0].Err, gossip.ErrNoAnswer) {
		t.Errorf("done %v with %v", isDone(call), got)
	}
}

func TestOldCallIsNotHandled(t *testing.T) {
	m := newMesh(2)
	handled := 0
	m.engines[1].Handle(wire.TopicPlans, func(int64, []byte) ([]byte, error) {
		handled++
		return nil, nil
	})
	m.engines[0].Call(m.now(), wire.TopicPlans, nil, idOf(1))
	recorded := m.queue[0].msg
	m.run(15 * time.Second)
	m.engines[1].Receive(m.now(), recorded)
	if handled != 1 {
		t.Errorf("handled %d times", handled)
	}
}
