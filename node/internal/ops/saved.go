package ops

import "github.com/gossiplimit/gossiplimit/node/internal/gossip"

// FollowSaved is Follow after a snapshot with these documents has been merged. A cluster that
// started without it has since written a later policy document, in ignorance of the saved one.
func (s *Settings) FollowSaved(now int64, saved []gossip.Document) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, doc := range saved {
		if doc.Name != policyDocument {
			continue
		}
		if r, _ := storedRevision(doc); r != nil { // a damaged one is as none
			s.revision = s.revision.merge(r)
		}
	}
	s.reconcile(now, false)
}
