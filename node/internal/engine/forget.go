package engine

// Forget brings forward the end of some deleted documents, on every member, to free their
// room. A member that has been away since before a deletion can then bring the document back.
func (e *Engine) Forget(now int64, names []string, expires int64) {
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	var changed []Document
	for _, name := range names {
		old, had := e.docs.byName[name]
		if !had || len(old.Value) > 0 {
			continue
		}
		// The least later stamp, so that a write which is on its way here still wins.
		d := Document{Name: name, Stamp: old.Stamp + 1, Expires: expires, Author: e.cfg.ID}
		if _, err := e.docs.set(d); err == nil {
			changed = append(changed, d)
		}
	}
	e.publish(s, changed, e.peers.list...)
}
