package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/gossiplimit/gossiplimit/node/internal/table"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A snapshot is the chunks of a transfer, each after its length as four bytes,
// big-endian.
const lengthBytes = 4

// WriteSnapshot writes the table, the documents and the stream positions. Checks
// go on meanwhile.
func (e *Engine) WriteSnapshot(now int64, w io.Writer) error {
	s := e.begin(now)
	defer e.end(s)
	var buf []byte
	for cursor, more := int64(0), true; more; more = cursor != 0 {
		m := e.tableChunk(s, cursor)
		if cursor == 0 {
			e.mu.Lock()
			m = e.heading(now)
			e.mu.Unlock()
		}
		m.From, cursor = e.cfg.ID, m.Next
		buf = s.codec.Append(append(buf[:0], make([]byte, lengthBytes)...), m)
		binary.BigEndian.PutUint32(buf, uint32(len(buf)-lengthBytes))
		if _, err := w.Write(buf); err != nil {
			return err
		}
	}
	return nil
}

// ReadSnapshot merges a snapshot. After an error, what was read stays merged.
func (e *Engine) ReadSnapshot(now int64, r io.Reader) error {
	s := e.begin(now)
	defer e.end(s)
	var positions map[ID]wire.Position
	for cursor, more := int64(0), true; more; more = cursor != 0 {
		changes, err := e.readChunk(s, r)
		if err == nil && (s.in.Kind != wire.Chunk || s.in.Cursor != cursor || s.in.From < wire.FirstID) {
			err = wire.ErrMalformed
		}
		if err != nil {
			return fmt.Errorf("reading the snapshot: %w", err)
		}
		if cursor == 0 {
			// If the wall clock went back meanwhile, time goes on from the snapshot.
			e.clock.offset.Add(max(0, min(s.in.Vitals.Clock, lastTime)-e.Time(now)))
			e.mu.Lock()
			positions = e.takeHeading(now, &s.in)
			e.mu.Unlock()
		}
		var orphans []outgoing
		e.mergeEach(now, changes, false, func(_ *table.Shard, rec *wire.Record, l *Limit, en *table.Entry) {
			if en != nil && aheadOfStream(rec) {
				en.Unrepaired = unrepairedSweeps // this replica may stop again before it has sent them
				orphans = append(orphans, outgoing{key: en.Key, limit: l, cells: en.State.Counts().Cells(nil)})
			}
		})
		e.mu.Lock()
		e.enqueue(orphans)
		e.mu.Unlock()
		cursor = s.in.Next
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.standAt(positions)
	return nil
}

func (e *Engine) readChunk(s *scratch, r io.Reader) (changes, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return changes{}, err
	}
	if size > wire.MaxMessage {
		return changes{}, wire.ErrOversized
	}
	data, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err != nil {
		return changes{}, err
	}
	if err := s.codec.Decode(&s.in, data); err != nil {
		return changes{}, err
	}
	records, err := s.reader.Records(s.in.Payload, s.in.From)
	if err != nil {
		return changes{}, err
	}
	return e.resolve(s, records)
}
