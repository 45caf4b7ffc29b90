package store

import "github.com/gossiplimit/gossiplimit/bucket"

// Usage returns what a request of cost 0 would be told, and how much of the
// limit is used. It adds no key to the table, and changes no key's limit.
func (s *Store) Usage(now int64, l *Limit, key Key) (used int64, v bucket.Verdict) {
	sh, hash := s.lock(&key)
	defer sh.Unlock()
	clock := s.Time(now)
	en := sh.view(hash, &key, l, clock)
	reading := l.Read(&en.state, clock)
	return reading.Used, en.Decide(&reading, bucket.Demand{})
}

// Previous is [bucket.Meter.Previous] for a key, read as Usage reads it.
func (s *Store) Previous(now int64, l *Limit, key Key) int64 {
	sh, hash := s.lock(&key)
	defer sh.Unlock()
	clock := s.Time(now)
	return l.Previous(&sh.view(hash, &key, l, clock).state, clock)
}

// view returns a key's entry as it would be under a limit. Reading applies the limit, so it
// is a copy unless the entry has that one.
func (sh *shard) view(hash uint64, key *Key, l *Limit, clock int64) *Entry {
	en := sh.find(hash, key, l)
	if en != nil {
		sh.store.inherit(en, clock)
	}
	if en != nil && en.limit == l {
		return en
	}
	view := &Entry{key: *key, limit: l}
	if en == nil {
		sh.inheritFromBusiest(view, clock)
		return view
	}
	view.state = en.state.Clone()
	en.limit.HandOver(&view.state, l.Meter, clock)
	return view
}
