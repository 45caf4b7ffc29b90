package wire

// Statement is what a member says to a key's home, beside its own cells. It replaces
// all that the member has said of the key before, so one that is lost does no harm.
type Statement struct {
	// Number rises with each. It is the member's monotonic clock.
	Number int64
	// Spent is a running total of the cost that the member has admitted.
	Spent int64
	// Want is the cost of its checks that wait.
	Want int64
	// Ceiling is the highest usage at which all of those checks may leave the key. It is below
	// the limit for a low class or in a partition, and holds whichever terms the home last saw.
	Ceiling int64
	// RollCall repeats the last that this home has sent, or is 0.
	RollCall int64
	// StandIn says that the member has given up on another, which would be the key's home.
	StandIn bool
}

// Ruling is what a key's home says to a member.
type Ruling struct {
	// These are those of the statement that it answers. A Number of 0 makes it a warning,
	// which answers none.
	Number, Spent, Ceiling int64
	// Granted is how much of the statement's Want the member may admit.
	Granted int64
	// Used is the usage that the home has counted.
	Used int64
	// Ahead is the usage that comes before the grant: what is counted, and others' grants.
	Ahead int64
	// Turn is how long a leaky bucket delays the first unit granted, in nanoseconds.
	Turn int64
	// Share is the most that the member may now spend without asking.
	Share int64
	// RollCall, if it is not 0, asks for a statement that repeats it.
	RollCall int64
}

func (c *coder) statement(s *Statement) {
	c.count(&s.Number, &s.Spent, &s.Want, &s.Ceiling, &s.RollCall)
	c.flag(&s.StandIn)
}

func (c *coder) ruling(r *Ruling) {
	c.count(&r.Number, &r.Spent, &r.Ceiling, &r.Granted, &r.Used, &r.Ahead, &r.Turn, &r.Share, &r.RollCall)
}
