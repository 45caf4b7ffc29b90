package engine

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func isDone(c *Call) bool {
	select {
	case <-c.Done():
		return true
	default:
		return false
	}
}

func TestCallGathersEachMembersReply(t *testing.T) {
	m := newMesh(7)
	caller, ids := m.engines[0], m.engines[0].MemberIDs()
	for _, e := range m.engines[:2] {
		e.Handle(wire.TopicPlans, func(_ int64, body []byte) ([]byte, error) {
			return append([]byte{byte(len(e.MemberIDs()))}, body...), nil // it takes the engine's lock
		})
	}
	m.engines[2].Handle(wire.TopicPlans, func(int64, []byte) ([]byte, error) { return nil, errors.New("no") })
	m.engines[3].Handle(wire.TopicPlans, func(int64, []byte) ([]byte, error) { return make([]byte, wire.MaxBody+1), nil })
	for _, e := range m.engines[5:] {
		e.Handle(wire.TopicPlans, func(int64, []byte) ([]byte, error) {
			t.Error("a member of the last release, or one that is cut off, was called")
			return nil, nil
		})
	}
	caller.peers.byID[ids[5]].vitals.Protocol, caller.peers.byID[ids[6]].cutOff = 0, true

	call := caller.Call(m.now(), wire.TopicPlans, []byte("x"), append(ids, 99)...)
	if isDone(call) {
		t.Error("done before any reply")
	}
	m.deliver()
	want := []Reply{
		{ids[0], []byte("\x07x"), nil}, {ids[1], []byte("\x07x"), nil},
		{ids[2], nil, ErrDeclined}, {ids[3], nil, ErrDeclined}, {ids[4], nil, ErrDeclined},
		{ids[5], nil, ErrNoAnswer}, {ids[6], nil, ErrNoAnswer}, {99, nil, ErrNoAnswer},
	}
	if got := caller.EndCall(call); !isDone(call) || !reflect.DeepEqual(got, want) {
		t.Errorf("done %v with %v, want %v", isDone(call), got, want)
	}
}

func TestCallEndsWhenTheMemberGoes(t *testing.T) {
	m := newMesh(2)
	caller, peer := m.engines[0], m.engines[1].cfg.ID
	call := caller.Call(m.now(), wire.TopicPlans, nil, peer)
	caller.Gone(m.now(), peer)
	if got := caller.EndCall(call); !isDone(call) || !errors.Is(got[0].Err, ErrNoAnswer) {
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
	m.engines[0].Call(m.now(), wire.TopicPlans, nil, m.engines[1].cfg.ID)
	recorded := m.queue[0].msg
	m.run(15 * time.Second)
	m.engines[1].Receive(m.now(), recorded)
	if handled != 1 {
		t.Errorf("handled %d times", handled)
	}
}
