package gossip

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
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
	sorted []Document      // nil after a change
	news   map[string]bool // the names of those that have changed since the last NewDocuments
	digest uint64          // tells peers that hold other documents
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
	if ds.news == nil {
		ds.news = make(map[string]bool)
	}
	ds.news[d.Name] = true
	d.Value = bytes.Clone(d.Value)
	ds.byName[d.Name] = d
	ds.sorted = nil
	ds.bytes = size
	ds.digest ^= fingerprint(&d)
	return true, nil
}

func expired(d *Document, clock int64) bool { return d.Expires != 0 && d.Expires <= clock }

func (ds *documents) expire(clock int64) {
	for name, d := range ds.byName {
		if expired(&d, clock) {
			delete(ds.byName, name)
			delete(ds.news, name)
			ds.sorted = nil
			ds.bytes -= documentSize(&d)
			ds.digest ^= fingerprint(&d)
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
func (g *Gossip) Documents() []Document {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.docs.all()
}

// Document returns one document, or the zero value. It may just have expired.
func (g *Gossip) Document(name string) Document {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.docs.byName[name]
}

// NumDocuments returns how many there are, deleted ones included.
func (g *Gossip) NumDocuments() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.docs.byName)
}

// NewDocuments returns those that have changed since its last call, in no order. So it can
// have only one caller.
func (g *Gossip) NewDocuments() (changed []Document) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name := range g.docs.news {
		changed = append(changed, g.docs.byName[name])
	}
	g.docs.news = nil
	return changed
}

// Put writes a document and sends it to every peer. Its name has at most
// wire.MaxName bytes. Expires is by Time, or 0 for never. A document lasts at
// least as long as the one it replaces would have, or that one could return.
func (g *Gossip) Put(now int64, name string, value []byte, expires int64) error {
	s := g.begin(now)
	defer g.end(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	old := g.docs.byName[name]
	if expires != 0 {
		expires = max(expires, old.Expires)
	}
	d := Document{Name: name, Value: value, Stamp: max(g.store.Time(now), old.Stamp+1), Expires: expires, Author: g.cfg.ID}
	if _, err := g.docs.set(d); err != nil {
		return err
	}
	g.publish(s, []Document{d}, g.peers.list...)
	return nil
}

func (g *Gossip) publish(s *step, docs []Document, to ...*peer) {
	if len(docs) > 0 {
		g.send(s, &wire.Message{Kind: wire.Publish, Documents: docs}, to...)
	}
}

func (g *Gossip) mergeDocuments(now int64, docs []Document) {
	news := false
	for _, d := range docs {
		if expired(&d, g.store.Time(now)) || d.Stamp > lastTime {
			continue
		}
		changed, err := g.docs.set(d)
		news = news || changed
		if err != nil {
			g.store.Dropped(store.DropQueueFull)
		}
	}
	if news {
		g.cfg.Changed()
	}
}

// Forget brings forward the end of some deleted documents, on every member, to free their
// room. A member that has been away since before a deletion can then bring the document back.
func (g *Gossip) Forget(now int64, names []string, expires int64) {
	s := g.begin(now)
	defer g.end(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	var changed []Document
	for _, name := range names {
		old, had := g.docs.byName[name]
		if !had || len(old.Value) > 0 {
			continue
		}
		// The least later stamp, so that a write which is on its way here still wins.
		d := Document{Name: name, Stamp: old.Stamp + 1, Expires: expires, Author: g.cfg.ID}
		if _, err := g.docs.set(d); err == nil {
			changed = append(changed, d)
		}
	}
	g.publish(s, changed, g.peers.list...)
}
