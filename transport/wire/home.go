package wire

// Statement is what a node says to a key's home, beside its own counts. It replaces
// all that the node has said before, so one that is lost or repeated does no harm.
type Statement struct {
	// Tickets is all the demand that waits at the node for this home, oldest first.
	Tickets []Ticket
	// Checks is how many checks the node has seen since its last statement.
	Checks int64
	// At is the node's monotonic clock if it wants a Ruling, and otherwise 0.
	At int64
	// Spent is a running total of what the node has spent of its share.
	Spent int64
	// Counted is what the node has charged from the slice From onward. Counts beyond
	// that, which come by another way, are grants that it has used since.
	From, Counted int64
	// Withheld is the part of the limit that its last check was not allowed to use.
	Withheld int64
	// Recall is the number of the recall that this answers, or 0.
	Recall int64
	// Used, in the answer of a key's own home to a deputy's recall, is the key's usage.
	Used int64
	// Flooded says that the node has been asked for more than the key has left.
	Flooded bool
}

// Ticket is the demand of some checks that wait together.
type Ticket struct {
	Number int64
	// Amount is the sum of their costs, and Least is the lowest.
	Amount, Least int64
	// Ceiling is the highest usage at which any of them may leave the key.
	Ceiling int64
	// Patience is how long the home may keep the ticket, in nanoseconds.
	Patience int64
	// Joint is 0, unless some of the checks wait for another key too. It is then when
	// the ticket was begun, in Unix nanoseconds, so that all homes favour the same.
	Joint int64
}

// Ruling is what a key's home says to a node.
type Ruling struct {
	// Grants answers the node's tickets that have been decided.
	Grants []Grant
	// Kept is the number of the node's last ticket that has arrived.
	Kept int64
	// Room is what the key has left after every ticket that the home knows of.
	Room int64
	// Flooded says that more has lately been asked for than there was.
	Flooded bool
	// Full is for how many nanoseconds nothing more can be admitted, if it is known.
	Full int64
	// At and Spent repeat those of the last Statement that wanted a Ruling.
	At, Spent int64
	// Recall, if it is not 0, asks for a Statement that repeats it.
	Recall int64
}

// Grant gives a ticket its place in the key's order.
type Grant struct {
	Number int64
	// Ahead is the usage that comes before the ticket. Its checks may have whatever
	// that leaves them.
	Ahead int64
	// Delay is how long a leaky bucket keeps the first of them, in nanoseconds.
	Delay int64
}

func (c *coder) statement(s *Statement) {
	c.count(&s.Checks, &s.At, &s.Spent, &s.From, &s.Counted, &s.Withheld, &s.Recall, &s.Used)
	c.flag(&s.Flooded)
	list(c, &s.Tickets, 6, func(c *coder, t *Ticket) {
		c.count(&t.Number, &t.Amount, &t.Least, &t.Ceiling, &t.Patience, &t.Joint)
	})
}

func (c *coder) ruling(r *Ruling) {
	c.count(&r.Kept, &r.Room, &r.Full, &r.At, &r.Spent, &r.Recall)
	c.flag(&r.Flooded)
	list(c, &r.Grants, 3, func(c *coder, g *Grant) { c.count(&g.Number, &g.Ahead, &g.Delay) })
}
