package gossip

import "testing"

func TestAStallIsOneRoundTrip(t *testing.T) {
	var p peer
	for i := range int64(3) {
		p.measure(10*i, 10*i+1)
	}
	for sent := int64(100); sent < 1000; sent += 10 {
		p.measure(sent, 1000)
	}
	if p.rtt != 1 {
		t.Errorf("the usual round trip is %d, want 1", p.rtt)
	}
}
