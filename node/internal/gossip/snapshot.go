package gossip

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A snapshot is the chunks of a transfer, each after its length as four bytes,
// big-endian. A chunk's Stamp is the version of its counts, which version 1 leaves at 0.
const (
	lengthBytes     = 4
	snapshotVersion = 2
)

// WriteSnapshot writes the table, the documents and the stream positions. Checks
// go on meanwhile.
func (g *Gossip) WriteSnapshot(now int64, w io.Writer) error { return g.write(now, w, store.Copier{}) }

// WriteLasting is WriteSnapshot without the keys that need not outlast the cluster.
func (g *Gossip) WriteLasting(now int64, w io.Writer) error {
	return g.write(now, w, store.Copier{Lasting: true})
}

// write ends with a sync, so that no snapshot has what its peers never hear of. If this member
// were killed then, they would settle a receipt anew, and the snapshot would bring it twice.
func (g *Gossip) write(now int64, w io.Writer, copier store.Copier) error {
	err := g.writeChunks(now, w, copier)
	g.mu.Lock()
	now = max(now, g.lastSent) // writing takes time
	g.mu.Unlock()
	g.Sync(now)
	return err
}

func (g *Gossip) writeChunks(now int64, w io.Writer, copier store.Copier) error {
	s := g.begin(now)
	defer g.end(s)
	var buf []byte
	g.mu.Lock()
	m := g.heading(now)
	if g.history.final {
		m.Documents = append(m.Documents, Document{Name: stopDocument, Expires: 1})
	}
	g.mu.Unlock()
	for {
		m.From = g.cfg.ID
		m.Stamp = snapshotVersion
		buf = s.codec.Append(append(buf[:0], make([]byte, lengthBytes)...), m)
		binary.BigEndian.PutUint32(buf, uint32(len(buf)-lengthBytes))
		if _, err := w.Write(buf); err != nil || m.Next == 0 {
			return err
		}
		m = g.chunk(s, &copier, m.Next)
	}
}

// ReadSnapshot merges a snapshot. After an error, what was read stays merged.
func (g *Gossip) ReadSnapshot(now int64, r io.Reader) error {
	heading, err := g.read(now, r)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stream.standAt(g.takeHeading(now, heading))
	g.restored = append(g.restored, heading.Positions...)
	return nil
}

// ReadLasting merges what WriteLasting wrote, and fails unless all of it has found room. If
// the peers do not read it themselves, spread has them copy what it adds. It returns all
// of its documents, of which the member may have later ones.
func (g *Gossip) ReadLasting(now int64, r io.Reader, spread bool) (saved []Document, err error) {
	dropped := g.store.Counts().Drops[store.DropTableFull]
	heading, err := g.read(now, r)
	if err != nil {
		return nil, err
	}
	if g.store.Counts().Drops[store.DropTableFull] > dropped {
		return nil, errors.New("the key table has no room for all that was saved: raise -max-keys")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if spread {
		// This member does not stand at them, since it has only a part of their batches.
		g.restored = append(g.restored, heading.Positions...)
	}
	return heading.Documents, nil
}

// read merges the documents and the records of a snapshot, and returns its first chunk.
func (g *Gossip) read(now int64, r io.Reader) (heading *wire.Message, err error) {
	s := g.begin(now)
	defer g.end(s)
	var saved save
	for cursor, more := int64(0), true; more; more = cursor != 0 {
		if err := g.readChunk(s, r, cursor); err != nil {
			return nil, fmt.Errorf("reading the snapshot: %w", err)
		}
		if cursor == 0 {
			heading = &wire.Message{Positions: slices.Clone(s.in.Positions), Documents: slices.Clone(s.in.Documents)}
			saved = saveOf(&s.in)
			g.mu.Lock()
			g.mergeDocuments(now, s.in.Documents)
			g.mu.Unlock()
		}
		cursor = s.in.Next
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.noteSave(saved, heading.Positions)
	return heading, nil
}

// saveOf reads a first chunk. Version 1 does not say whether it is final, and is taken to be.
func saveOf(heading *wire.Message) save {
	stopped := func(d Document) bool { return d.Name == stopDocument }
	return save{At: heading.Vitals.Clock, Final: heading.Stamp == 0 || slices.ContainsFunc(heading.Documents, stopped)}
}

// spreadRestored has the peers copy this member's table, if a snapshot has brought it counts
// that no stream tells of, as when their owner stopped days ago. It leaves out a number of
// its own stream, which only a copy can fill. The caller holds mu.
func (g *Gossip) spreadRestored() {
	if !g.ready {
		return
	}
	untold := slices.ContainsFunc(g.restored, func(pos wire.Position) bool {
		o := g.stream.byID[pos.Origin]
		return o == nil || o.have < pos.Seq
	})
	g.restored = nil
	if untold {
		g.stream.own.advance(g.stream.own.have + 1)
	}
}

// readChunk reads the chunk at a cursor into the step, and merges its records.
func (g *Gossip) readChunk(s *step, r io.Reader, cursor int64) error {
	data, err := readSized(r)
	if err != nil {
		return err
	}
	if err := s.decode(data); err != nil {
		return err
	}
	if s.in.Kind != wire.Chunk || s.in.Cursor != cursor {
		return wire.ErrMalformed
	}
	if s.in.Stamp > snapshotVersion {
		return fmt.Errorf("%w: version %d", wire.ErrNewer, s.in.Stamp)
	}
	// If the wall clock went back meanwhile, time goes on from the snapshot.
	g.store.ShiftTime(max(0, min(s.in.Vitals.Clock, lastTime)-g.store.Time(s.now)))
	if s.in.Stamp < snapshotVersion {
		g.migrate(s.now, s.records)
	}
	if err := g.store.Merge(s.now, s.records, false); err != nil {
		return err
	}
	for i := range s.records {
		if s.records[i].Ahead { // their owner has stopped, and no batch has them
			g.store.Resend(&s.records[i].Key)
		}
	}
	return nil
}

func readSized(r io.Reader) ([]byte, error) {
	var size uint32
	err := binary.Read(r, binary.BigEndian, &size)
	switch {
	case errors.Is(err, io.EOF):
		return nil, io.ErrUnexpectedEOF
	case err != nil:
		return nil, err
	case size > wire.MaxMessage:
		return nil, wire.ErrOversized
	}
	return io.ReadAll(io.LimitReader(r, int64(size)))
}
