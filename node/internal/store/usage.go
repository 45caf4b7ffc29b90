package store

import "github.com/gossiplimit/gossiplimit/bucket"

// Usage returns what a request of cost 0 would be told, and how much of the
// limit is used. It adds no key to the table, and changes no key's limit.
func (s *Store) Usage(now int64, l *Limit, key Key) (used int64, v bucket.Verdict) {
	sh, hash := s.lock(&key)
	defer sh.Unlock()
	clock := s.Time(now)
	en := sh.view(hash, &Entry{key: key, limit: l}, clock)
	reading := l.Read(&en.state, clock)
	return reading.Used, en.Decide(&reading, bucket.Demand{})
}

// Previous is [bucket.Meter.Previous] for a key, read as Usage reads it.
func (s *Store) Previous(now int64, l *Limit, key Key) int64 {
	sh, hash := s.lock(&key)
	defer sh.Unlock()
	clock := s.Time(now)
	return l.Previous(&sh.view(hash, &Entry{key: key, limit: l}, clock).state, clock)
}

// view returns a key's entry as it would be under a limit, which an empty entry names.
// Reading applies the limit, so unless the table's entry has it, that one becomes a copy.
func (sh *shard) view(hash uint64, view *Entry, clock int64) *Entry {
	l := view.limit
	en := sh.find(hash, &view.key, l)
	if en != nil {
		sh.store.inherit(en, clock)
	}
	if en != nil && en.limit == l {
		return en
	}
	if en == nil {
		sh.inheritFromSiblings(view, clock)
		return view
	}
	view.state = en.state.Clone()
	en.limit.HandOver(&view.state, l.Meter, clock)
	return view
}
