package gossip

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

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
func (g *Gossip) WriteSnapshot(now int64, w io.Writer) error {
	s := g.begin(now)
	defer g.end(s)
	var buf []byte
	g.mu.Lock()
	m := g.heading(now)
	g.mu.Unlock()
	for {
		m.From = g.cfg.ID
		m.Stamp = snapshotVersion
		buf = s.codec.Append(append(buf[:0], make([]byte, lengthBytes)...), m)
		binary.BigEndian.PutUint32(buf, uint32(len(buf)-lengthBytes))
		if _, err := w.Write(buf); err != nil || m.Next == 0 {
			return err
		}
		m = g.chunk(s, m.Next)
	}
}

// ReadSnapshot merges a snapshot. After an error, what was read stays merged.
func (g *Gossip) ReadSnapshot(now int64, r io.Reader) error {
	s := g.begin(now)
	defer g.end(s)
	var positions map[ID]wire.Position
	for cursor, more := int64(0), true; more; more = cursor != 0 {
		if err := g.readChunk(s, r, cursor); err != nil {
			return fmt.Errorf("reading the snapshot: %w", err)
		}
		if cursor == 0 {
			g.mu.Lock()
			positions = g.takeHeading(now, &s.in)
			g.mu.Unlock()
		}
		cursor = s.in.Next
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stream.standAt(positions)
	return nil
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
