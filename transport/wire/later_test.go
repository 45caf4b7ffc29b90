package wire

import "testing"

func TestARecordsLaterFieldsAreSkipped(t *testing.T) {
	shape, cells := &Shape{Window: 1000}, []Cell{{Slice: 9, Replica: FirstID, Count: 3}}
	var w Writer
	w.Reset(FirstID)
	w.Add(&Record{Key: Key{1}, Shape: shape, Cells: cells, Reset: true}, MaxPayload)
	w.c.out.bytes = w.Bytes()[:len(w.Bytes())-1]
	w.c.count(new(int64(hasReset | moreEnd)))
	w.c.writeBytes([]byte("from a later release"))
	w.Add(&Record{Key: Key{2}, Shape: shape, Cells: cells}, MaxPayload)

	records, err := new(Reader).Records(w.Bytes(), FirstID)
	if err != nil || len(records) != 2 || !records[0].Reset || records[1].Key != (Key{2}) || records[1].Cells[0] != cells[0] {
		t.Errorf("got %+v, %v", records, err)
	}
}

func TestTheProtocolIsZeroUnlessItIsSaid(t *testing.T) {
	for protocol := range int64(3) {
		m, err := decode(encode(Message{Kind: Pong, Vitals: Vitals{Note: "v1", Protocol: protocol}}))
		if err != nil || m.Vitals != (Vitals{Note: "v1", Protocol: protocol}) {
			t.Errorf("protocol %d: got %+v, %v", protocol, m.Vitals, err)
		}
	}
}

func TestAnAnchorAndALabelReachEveryRecordOfItsShape(t *testing.T) {
	anchored, plain := &Shape{Window: 1000, Anchor: 9, Label: 1 << 59}, &Shape{Window: 1000}
	shapes := []*Shape{anchored, plain, anchored}
	var w Writer
	w.Reset(FirstID)
	for _, shape := range shapes {
		w.Add(&Record{Shape: shape, Cells: []Cell{{Slice: 9, Replica: FirstID, Count: 3}}}, MaxPayload)
	}
	records, err := new(Reader).Records(w.Bytes(), FirstID)
	if err != nil || len(records) != len(shapes) {
		t.Fatalf("got %+v, %v", records, err)
	}
	for i, shape := range shapes {
		if *records[i].Shape != *shape {
			t.Errorf("record %d has shape %+v, want %+v", i, *records[i].Shape, *shape)
		}
	}
}
