package engine

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// callLife is how far a call may lag its sender's newest message. Nobody waits for the
// reply to an older one, so it is taken for a replay.
const callLife = int64(10 * time.Second)

// The reasons for which a member gives no reply.
var (
	ErrNoAnswer = errors.New("it did not answer")
	ErrDeclined = errors.New("it could not answer")
)

// Handler answers a call on one topic. It runs with no lock held, beside itself, and must
// not keep body. A call may come twice. An error, or a reply of more than wire.MaxBody
// bytes, reaches the caller as ErrDeclined.
type Handler func(now int64, body []byte) (reply []byte, err error)

// Reply is one member's answer to a call. Err is nil, ErrNoAnswer or ErrDeclined.
type Reply struct {
	From ID
	Body []byte
	Err  error
}

// Call is a question to some members. It is sent once, over the stream.
type Call struct {
	stamp   int64
	replies []Reply
	awaited []*peer
	done    chan struct{}
}

// Done is closed once no further reply can come.
func (c *Call) Done() <-chan struct{} { return c.done }

type calls struct {
	handlers map[wire.Topic]Handler
	open     []*Call
}

// Handle sets the handler of a topic.
func (e *Engine) Handle(topic wire.Topic, h Handler) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.calls.handlers == nil {
		e.calls.handlers = make(map[wire.Topic]Handler)
	}
	e.calls.handlers[topic] = h
}

// MemberIDs returns the live members, this one first.
func (e *Engine) MemberIDs() []ID {
	e.mu.Lock()
	defer e.mu.Unlock()
	ids := []ID{e.cfg.ID}
	for _, p := range e.peers.list {
		ids = append(ids, p.id)
	}
	return ids
}

// Call sends a body of at most wire.MaxBody bytes to some members, of which this may be
// one. The driver waits until the call is done or its own patience ends, and must then
// give it to EndCall.
//
// Nothing is sent to a member of the last release, which would not know the message, nor
// to one that is cut off, since dialling it would hold up the stream to the others.
func (e *Engine) Call(now int64, topic wire.Topic, body []byte, to ...ID) *Call {
	c := &Call{done: make(chan struct{})}
	for _, id := range to {
		c.replies = append(c.replies, Reply{From: id, Err: ErrNoAnswer})
	}
	handler := e.openCall(now, c, topic, body)
	if slices.Contains(to, e.cfg.ID) {
		reply := answer(handler, now, body)
		e.mu.Lock()
		defer e.mu.Unlock()
		c.take(e.self, reply)
	}
	return c
}

// openCall sends a call to the peers, and returns this replica's own handler.
func (e *Engine) openCall(now int64, c *Call, topic wire.Topic, body []byte) Handler {
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	var prompt, doubtful []*peer
	for _, r := range c.replies {
		switch p := e.peers.byID[r.From]; {
		case r.From == e.cfg.ID:
			c.awaited = append(c.awaited, e.self)
		case p == nil || p.legacy() || p.cutOff:
		case p.away:
			doubtful = append(doubtful, p)
		default:
			prompt = append(prompt, p)
		}
	}
	peers := slices.Concat(prompt, doubtful)
	c.stamp, c.awaited = e.rand.Int64(), append(c.awaited, peers...)
	if len(c.awaited) == 0 {
		close(c.done)
	}
	e.calls.open = append(e.calls.open, c)
	e.send(s, &wire.Message{Kind: wire.Call, Stamp: c.stamp, Topic: topic, Body: body}, peers...)
	return e.calls.handlers[topic]
}

// EndCall stops waiting, and returns a Reply for each member, in the order given to Call.
func (e *Engine) EndCall(c *Call) []Reply {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.calls.open = slices.DeleteFunc(e.calls.open, func(other *Call) bool { return other == c })
	return c.replies
}

func answer(h Handler, now int64, body []byte) *wire.Message {
	if h == nil {
		return &wire.Message{Kind: wire.Reply, Declined: true}
	}
	reply, err := h(now, body)
	if err != nil || len(reply) > wire.MaxBody {
		return &wire.Message{Kind: wire.Reply, Declined: true}
	}
	return &wire.Message{Kind: wire.Reply, Body: reply}
}

// answerCall runs the handler before the step begins, so that no held check waits for it.
// It returns nil for a call from a stranger, or from long ago.
func (e *Engine) answerCall(s *scratch) *wire.Message {
	e.mu.Lock()
	p, handler := e.peers.byID[s.in.From], e.calls.handlers[s.in.Topic]
	welcome := p != nil && s.in.Sent >= p.lastSent-callLife
	e.mu.Unlock()
	if !welcome {
		return nil
	}
	return answer(handler, s.now, s.in.Body)
}

func (e *Engine) onCall(s *scratch, p *peer) {
	if s.answer == nil {
		e.stats.drop(DropStale)
		return
	}
	s.answer.Stamp, s.answer.Topic = s.in.Stamp, s.in.Topic
	e.send(s, s.answer, p)
}

func (e *Engine) onReply(s *scratch, p *peer) {
	for _, c := range e.calls.open {
		if c.stamp == s.in.Stamp {
			c.take(p, &s.in)
		}
	}
}

// take keeps a member's first reply. If m is nil, none will come. The caller holds mu.
func (c *Call) take(p *peer, m *wire.Message) {
	if !slices.Contains(c.awaited, p) {
		return
	}
	for i := range c.replies {
		switch r := &c.replies[i]; {
		case r.From != p.id || m == nil:
		case m.Declined:
			r.Err = ErrDeclined
		default:
			r.Body, r.Err = bytes.Clone(m.Body), nil
		}
	}
	c.awaited = slices.DeleteFunc(c.awaited, func(other *peer) bool { return other == p })
	if len(c.awaited) == 0 {
		close(c.done)
	}
}

// forget stops waiting for a member that has gone.
func (cs *calls) forget(p *peer) {
	for _, c := range cs.open {
		c.take(p, nil)
	}
}
