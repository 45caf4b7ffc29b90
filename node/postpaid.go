package node

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// postpaidFor is the least time that a mark lasts. It lasts at most twice that.
const postpaidFor = int64(24 * time.Hour)

// MarkPostpaid is for an adapter whose caller does not say which costs are reported after
// the work is done. It tells every member that a limit's are, for a day or two. It is
// cheap to repeat, and changes no decision.
func (n *Node) MarkPostpaid(limit string) error {
	now, name := n.now(), postpaidDocument(limit)
	clock := n.engine.Time(now)
	if n.engine.Document(name).Expires > clock+postpaidFor {
		return nil
	}
	return n.engine.Put(now, name, []byte{1}, clock+2*postpaidFor)
}

// Postpaid reports whether some member has lately called [Node.MarkPostpaid] for a limit.
func (n *Node) Postpaid(limit string) bool {
	return n.engine.Document(postpaidDocument(limit)).Expires > n.engine.Time(n.now())
}

// postpaidDocument has a digest, since a limit's name may be longer than a document's.
func postpaidDocument(limit string) string {
	sum := sha256.Sum256([]byte(limit))
	return "postpaid/" + hex.EncodeToString(sum[:8])
}
