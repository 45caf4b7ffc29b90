package gossip

import (
	"bytes"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// maxRecordCells keeps a record within one packet, whatever its numbers.
const maxRecordCells = 22

// packer encodes records as payloads of one packet each.
type packer struct {
	writer   wire.Writer
	origin   ID
	payloads [][]byte
}

func (p *packer) begin(origin ID) {
	p.origin = origin
	p.payloads = nil
	p.writer.Reset(origin)
}

// add cuts a record with many cells in pieces. A reset goes with the first piece, and a
// statement or a ruling with the last.
func (p *packer) add(rec *wire.Record) {
	if len(rec.Cells) <= maxRecordCells {
		p.write(rec)
		return
	}
	n := maxRecordCells
	if rec.Cells[n].Refunds {
		n-- // alone, the charge that it takes back would count in full
	}
	p.write(&wire.Record{Key: rec.Key, Shape: rec.Shape, Cells: rec.Cells[:n], Reset: rec.Reset, Through: rec.Through})
	p.add(&wire.Record{Key: rec.Key, Shape: rec.Shape, Cells: rec.Cells[n:], Statement: rec.Statement, Ruling: rec.Ruling})
}

func (p *packer) write(rec *wire.Record) {
	if !p.writer.Add(rec, wire.MaxPayload) {
		p.closePayload()
		p.writer.Add(rec, wire.MaxPayload)
	}
}

func (p *packer) closePayload() {
	if payload := p.writer.Bytes(); len(payload) > 0 {
		p.payloads = append(p.payloads, bytes.Clone(payload))
	}
	p.writer.Reset(p.origin)
}

// finish returns the payloads, which the caller may keep.
func (p *packer) finish() [][]byte {
	p.closePayload()
	return p.payloads
}
