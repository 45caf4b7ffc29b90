package wire

// MaxBody is the largest Body of a Call or a Reply.
const MaxBody = 1 << 20

// Topic says what a Call is about, and so how its Body and its Reply's are read. A
// number, once released, keeps its meaning.
type Topic int64

const (
	// TopicRefusals asks for the receiver's record of a client's refusals.
	TopicRefusals Topic = iota + 1
	// TopicPlans asks for a part of the receiver's plan cache.
	TopicPlans
	// TopicFinish hands a receipt to the member that settles it.
	TopicFinish
	// TopicIdentities asks whose some keys are.
	TopicIdentities
)

// call lists the fields of a Call and of a Reply.
func (c *coder) call(m *Message) {
	c.count(&m.Stamp, (*int64)(&m.Topic))
	c.flag(&m.Declined)
	c.bytes(&m.Body)
	if len(m.Body) > MaxBody {
		c.fail(ErrOversized)
	}
}
