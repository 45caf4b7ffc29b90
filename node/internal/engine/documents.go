package engine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// All documents together must fit one message, beside the stream positions.
const (
	maxDocuments     = 10_000
	maxDocumentBytes = 7 << 20
	documentOverhead = 40
)

// ErrDocumentsFull is returned by Put when there is no room for a document.
var ErrDocumentsFull = errors.New("the cluster's shared settings are full")

// Document is a named value that every member keeps, such as the policy. The
// last write wins. To delete one, write an empty value that outlives the old.
type Document = wire.Document

type documents struct {
	byName map[string]Document
	bytes  int
	sorted []Document // nil after a change
	digest uint64     // tells peers that hold other documents
}

func documentSize(d *Document) int { return len(d.Name) + len(d.Value) + documentOverhead }

func fingerprint(d *Document) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte(d.Name), uint64(d.Stamp)), d.Author))
	return h.Sum64()
}

// set keeps a document if it is the latest of its name.
func (ds *documents) set(d Document) (changed bool, err error) {
	old, had := ds.byName[d.Name]
	if had && cmp.Or(cmp.Compare(d.Stamp, old.Stamp), cmp.Compare(d.Author, old.Author)) <= 0 {
		return false, nil
	}
	size := ds.bytes + documentSize(&d)
	if had {
		size -= documentSize(&old)
	}
	if size > maxDocumentBytes || !had && len(ds.byName) >= maxDocuments {
		return false, ErrDocumentsFull
	}
	if had {
		ds.digest ^= fingerprint(&old)
	}
	if ds.byName == nil {
		ds.byName = make(map[string]Document)
	}
	d.Value, ds.sorted = bytes.Clone(d.Value), nil
	ds.byName[d.Name], ds.bytes, ds.digest = d, size, ds.digest^fingerprint(&d)
	return true, nil
}

func expired(d *Document, clock int64) bool { return d.Expires != 0 && d.Expires <= clock }

func (ds *documents) expire(clock int64) {
	for name, d := range ds.byName {
		if expired(&d, clock) {
			delete(ds.byName, name)
			ds.sorted = nil
			ds.bytes, ds.digest = ds.bytes-documentSize(&d), ds.digest^fingerprint(&d)
		}
	}
}

func (ds *documents) all() []Document {
	if ds.sorted == nil {
		ds.sorted = slices.SortedFunc(maps.Values(ds.byName), func(a, b Document) int { return cmp.Compare(a.Name, b.Name) })
	}
	return slices.Clone(ds.sorted)
}

// Documents returns every document, by name. Their values must not be changed.
// One that has just expired may be among them.
func (e *Engine) Documents() []Document {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.docs.all()
}

// Put writes a document and sends it to every peer. Its name has at most
// wire.MaxName bytes. Expires is by Time, or 0 for never. A document lasts at
// least as long as the one it replaces would have, or that one could return.
func (e *Engine) Put(now int64, name string, value []byte, expires int64) error {
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	old := e.docs.byName[name]
	if expires != 0 {
		expires = max(expires, old.Expires)
	}
	d := Document{Name: name, Value: value, Stamp: max(e.Time(now), old.Stamp+1), Expires: expires, Author: e.cfg.ID}
	if _, err := e.docs.set(d); err != nil {
		return err
	}
	e.publish(s, []Document{d}, e.peers.list...)
	return nil
}

func (e *Engine) publish(s *scratch, docs []Document, to ...*peer) {
	if len(docs) > 0 {
		e.send(s, &wire.Message{Kind: wire.Publish, Documents: docs}, to...)
	}
}

func (e *Engine) mergeDocuments(now int64, docs []Document) {
	news := false
	for _, d := range docs {
		if expired(&d, e.Time(now)) || d.Stamp > lastTime {
			continue
		}
		changed, err := e.docs.set(d)
		if news = news || changed; err != nil {
			e.stats.drop(DropQueueFull)
		}
	}
	if news {
		e.cfg.Changed()
	}
}
