package gossip

import (
	"testing"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func TestAnOriginThatHasGoneQuietKeepsOnlyItsPosition(t *testing.T) {
	const batches = 100
	var st stream
	o := st.origin(wire.FirstID)
	for seq := int64(1); seq <= batches; seq++ {
		st.keep(o, batch{seq: seq, at: seq}, seq)
	}
	if st.trim(o, batches); len(o.batches) != 1 {
		t.Fatalf("%d batches are kept, want the last one", len(o.batches))
	}
	if st.trim(o, batches+1); cap(o.batches) != 0 || o.have != batches {
		t.Errorf("room for %d batches at position %d, want none at %d", cap(o.batches), o.have, batches)
	}
}
