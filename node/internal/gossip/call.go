package gossip

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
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
	awaited []ID
	done    chan struct{}
}

// Done is closed once no further reply can come.
func (c *Call) Done() <-chan struct{} { return c.done }

type calls struct {
	handlers map[wire.Topic]Handler
	open     []*Call
}

// Handle sets the handler of a topic.
func (g *Gossip) Handle(topic wire.Topic, h Handler) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.calls.handlers == nil {
		g.calls.handlers = make(map[wire.Topic]Handler)
	}
	g.calls.handlers[topic] = h
}

// Call sends a body of at most wire.MaxBody bytes to some members, of which this may be
// one. The driver waits until the call is done or its own patience ends, and must then
// give it to EndCall.
//
// Nothing is sent to a member that has yet to be heard, or is cut off, since dialling it
// would hold up the stream to the others.
func (g *Gossip) Call(now int64, topic wire.Topic, body []byte, to ...ID) *Call {
	c := &Call{done: make(chan struct{})}
	for _, id := range to {
		c.replies = append(c.replies, Reply{From: id, Err: ErrNoAnswer})
	}
	handler := g.openCall(now, c, topic, body)
	if slices.Contains(to, g.cfg.ID) {
		reply := answer(handler, now, body)
		g.mu.Lock()
		defer g.mu.Unlock()
		c.take(g.cfg.ID, reply)
	}
	return c
}

// openCall sends a call to the peers, and returns this replica's own handler.
func (g *Gossip) openCall(now int64, c *Call, topic wire.Topic, body []byte) Handler {
	s := g.begin(now)
	defer g.end(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	var prompt, doubtful []*peer
	for _, r := range c.replies {
		switch p := g.peers.byID[r.From]; {
		case r.From == g.cfg.ID:
			c.awaited = append(c.awaited, r.From)
		case p == nil || !p.introduced || p.cutOff:
		case p.away:
			doubtful = append(doubtful, p)
		default:
			prompt = append(prompt, p)
		}
	}
	peers := slices.Concat(prompt, doubtful)
	for _, p := range peers {
		c.awaited = append(c.awaited, p.id)
	}
	c.stamp = g.rand.Int64()
	if len(c.awaited) == 0 {
		close(c.done)
	}
	g.calls.open = append(g.calls.open, c)
	g.send(s, &wire.Message{Kind: wire.Call, Stamp: c.stamp, Topic: topic, Body: body}, peers...)
	return g.calls.handlers[topic]
}

// EndCall stops waiting, and returns a Reply for each member, in the order given to Call.
func (g *Gossip) EndCall(c *Call) []Reply {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls.open = slices.DeleteFunc(g.calls.open, func(other *Call) bool { return other == c })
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

// answerCall runs the handler with no lock held, so that no held check waits for it.
// It returns nil for a call from a stranger, or from long ago.
func (g *Gossip) answerCall(s *step) *wire.Message {
	g.mu.Lock()
	p := g.peers.byID[s.in.From]
	handler := g.calls.handlers[s.in.Topic]
	welcome := p != nil && s.in.Sent >= p.lastSent-callLife
	g.mu.Unlock()
	if !welcome {
		return nil
	}
	return answer(handler, s.now, s.in.Body)
}

func (g *Gossip) onCall(s *step, p *peer) {
	if s.answer == nil {
		g.store.Dropped(store.DropStale)
		return
	}
	s.answer.Stamp = s.in.Stamp
	s.answer.Topic = s.in.Topic
	g.send(s, s.answer, p)
}

func (cs *calls) takeReply(p *peer, m *wire.Message) {
	for _, c := range cs.open {
		if c.stamp == m.Stamp {
			c.take(p.id, m)
		}
	}
}

// take keeps a member's first reply. If m is nil, none will come. The caller holds mu.
func (c *Call) take(from ID, m *wire.Message) {
	if !slices.Contains(c.awaited, from) {
		return
	}
	for i := range c.replies {
		switch r := &c.replies[i]; {
		case r.From != from || m == nil:
		case m.Declined:
			r.Err = ErrDeclined
		default:
			r.Body, r.Err = bytes.Clone(m.Body), nil
		}
	}
	c.awaited = slices.DeleteFunc(c.awaited, func(id ID) bool { return id == from })
	if len(c.awaited) == 0 {
		close(c.done)
	}
}

// forget stops waiting for a member that has gone.
func (cs *calls) forget(p *peer) {
	for _, c := range cs.open {
		c.take(p.id, nil)
	}
}
