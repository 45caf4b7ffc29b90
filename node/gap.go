package node

// Gaps returns the times from which usage may be missing, oldest first.
func (n *Node) Gaps() []Gap { return nil }
