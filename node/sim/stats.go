package sim

// Stats is what all nodes together have done since they started, which includes
// the warm-up. Take the difference of two for a span of time.
type Stats struct {
	// Packets and Bytes count the messages sent, before encryption and headers, and
	// without those of the membership protocol.
	Packets, Bytes uint64
	// ZoneBytes is the part of Bytes that was sent to a running node in another zone.
	ZoneBytes uint64
	// Keys is the size of the largest key table of any live node.
	Keys int64
}

func (s *Stats) add(m *member) {
	st := m.engine.Stats(m.now())
	s.Packets += st.PacketsSent
	s.Bytes += st.BytesSent
	s.ZoneBytes += m.zoneBytes
	if !m.dead {
		s.Keys = max(s.Keys, st.Keys)
	}
}

// Stats returns the cluster's figures.
func (c *Cluster) Stats() Stats {
	s := c.ended
	for _, m := range c.members {
		s.add(m)
	}
	return s
}
