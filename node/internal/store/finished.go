package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A finished receipt leaves one bit, its mark, on every member. Marks are a set that only
// grows, so a merge is a union. They travel and are saved as counts are, in records.
//
// Invariant: a settlement's counts never leave this replica without its mark. The mark is set
// first, every message with counts begins with the marks that no sync has taken, and a copy of
// the table reads the marks last.

const (
	// ReceiptLife is how long a receipt can be finished.
	ReceiptLife = 24 * time.Hour
	// bookLife, from the start of a book's hour, outlasts its last receipt by an hour.
	bookLife = ReceiptLife + 2*time.Hour
	// A book has the marks of up to bookSize receipts of one giver and one hour.
	bookSize = 1 << 16
	// closedMark takes the place of a book's marks once there is no room for them.
	closedMark = bookSize
	// maxMarkBytes caps the books. Marks in a row take no room, and scattered ones a bit for
	// each receipt: at worst this is three hours of 50,000 receipts a second.
	maxMarkBytes = 64 << 20
	// markPages is how many pages the books take in a copy of the table.
	markPages = 64
	// packetMarks is how many bytes of marks fit a packet, with their record.
	packetMarks = wire.MaxPayload - 128
)

// Serial tells a receipt from every other.
type Serial struct {
	Giver  ID
	Given  int64 // by Time, in seconds
	Number uint64
}

// Expired reports whether the receipt is too old to be finished, at some Time.
func (s Serial) Expired(clock int64) bool {
	return clock/int64(time.Second)-s.Given > int64(ReceiptLife/time.Second)
}

func (s Serial) book() (key Key) {
	binary.BigEndian.PutUint32(key[:], uint32(s.Given/3600))
	binary.BigEndian.PutUint32(key[4:], uint32(s.Number/bookSize))
	binary.BigEndian.PutUint64(key[8:], s.Giver)
	return key
}

func bookEnded(key Key, clock int64) bool {
	return int64(binary.BigEndian.Uint32(key[:])) <= (clock-int64(bookLife))/int64(time.Hour)
}

// markShape fills the place that every record has for a rule.
var markShape = wire.Shape{Amount: 1, Window: 1}

type books map[Key]*roaring.Bitmap

func (bs books) open(key Key) *roaring.Bitmap {
	if bs[key] == nil {
		bs[key] = roaring.New()
	}
	return bs[key]
}

// oldestFirst also gives the simulator a fixed order.
func (bs books) oldestFirst() []Key {
	return slices.SortedFunc(maps.Keys(bs), func(a, b Key) int { return bytes.Compare(a[:], b[:]) })
}

type marks struct {
	mu     sync.Mutex // comes after every other lock
	all    books
	unsent books // for the next sync
	// ahead has the marks that have come outside their owner's stream since the last Tend, and
	// overdue those of the Tend before. If the stream does not bring them, its owner may have
	// died, and this replica sends them on.
	ahead, overdue books
}

func (m *marks) init() { m.all, m.unsent, m.ahead, m.overdue = books{}, books{}, books{}, books{} }

// Finish marks a receipt as finished, and reports whether it was open. Known is false, and
// nothing changes, if it is too old for that to be told.
func (s *Store) Finish(now int64, serial Serial) (first, known bool) {
	if serial.Expired(s.Time(now)) {
		return false, false
	}
	m := &s.marks
	m.mu.Lock()
	defer m.mu.Unlock()
	key, mark := serial.book(), uint32(serial.Number%bookSize)
	book := m.all.open(key)
	if book.Contains(closedMark) {
		return false, false
	}
	if first = book.CheckedAdd(mark); first {
		m.unsent.open(key).Add(mark)
	}
	return first, true
}

// merge takes in a record of marks. See [Store.Merge] for ahead.
func (m *marks) merge(clock int64, rec *wire.Record, ahead bool) error {
	got := roaring.New()
	if got.UnmarshalBinary(rec.Finished) != nil || got.Validate() != nil || got.IsEmpty() || got.Maximum() > closedMark {
		return wire.ErrMalformed
	}
	if bookEnded(rec.Key, clock) {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	book := m.all.open(rec.Key)
	if ahead || rec.Ahead {
		m.ahead.open(rec.Key).Or(roaring.AndNot(got, book))
	} else {
		for _, awaited := range [...]*roaring.Bitmap{m.ahead[rec.Key], m.overdue[rec.Key]} {
			if awaited != nil {
				awaited.AndNot(got)
			}
		}
	}
	book.Or(got)
	return nil
}

// UnsentMarks visits the marks that no sync has taken, in records that each fit a packet.
func (s *Store) UnsentMarks(visit func(*wire.Record)) { s.marks.visitUnsent(visit, false) }

func (m *marks) visitUnsent(visit func(*wire.Record), take bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.unsent) == 0 {
		return
	}
	for _, key := range m.unsent.oldestFirst() {
		visitInPackets(key, m.unsent[key], visit)
	}
	if take {
		clear(m.unsent)
	}
}

func visitInPackets(key Key, book *roaring.Bitmap, visit func(*wire.Record)) {
	if rec := markRecord(key, book); len(rec.Finished) <= packetMarks {
		visit(&rec)
		return
	}
	middle, _ := book.Select(uint32(book.GetCardinality() / 2)) // it has that many
	lower := book.Clone()
	lower.RemoveRange(uint64(middle), closedMark+1)
	visitInPackets(key, lower, visit)
	visitInPackets(key, roaring.AndNot(book, lower), visit)
}

func markRecord(key Key, book *roaring.Bitmap) wire.Record {
	book.RunOptimize()
	data, _ := book.ToBytes() // it writes to memory
	return wire.Record{Key: key, Shape: &markShape, Finished: data}
}

// appendPage appends one of the markPages pages of a copy.
func (m *marks) appendPage(dst []wire.Record, page int) []wire.Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	some := books{}
	for key, book := range m.all {
		if int(key[3]+key[7]+key[15])%markPages == page {
			some[key] = book
		}
	}
	for _, key := range some.oldestFirst() {
		rec := markRecord(key, some[key])
		rec.Ahead = cmp.Or(m.unsent[key], m.ahead[key], m.overdue[key]) != nil
		dst = append(dst, rec)
	}
	return dst
}

// adoptOverdue has the next sync carry the marks that their own stream has not brought.
func (m *marks) adoptOverdue() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, book := range m.overdue {
		if !book.IsEmpty() {
			m.unsent.open(key).Or(book)
		}
	}
	clear(m.overdue)
	m.ahead, m.overdue = m.overdue, m.ahead
}

// tidy drops the books that have ended, and closes the oldest while all take over most bytes.
func (m *marks) tidy(clock int64, most uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var size uint64
	for key, book := range m.all {
		if bookEnded(key, clock) {
			delete(m.all, key)
			continue
		}
		book.RunOptimize()
		size += book.GetSizeInBytes()
	}
	if size <= most {
		return
	}
	for _, key := range m.all.oldestFirst() {
		if size > most {
			size -= m.all[key].GetSizeInBytes()
			m.all[key] = roaring.BitmapOf(closedMark)
		}
	}
}

func (m *marks) quiet() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.unsent)+len(m.ahead)+len(m.overdue) == 0
}
