package netrange

import (
	"net/netip"
	"strings"
	"testing"
)

func TestASetKeepsItsWidestRanges(t *testing.T) {
	s := NewSet(strings.Fields("10.0.0.0/9 2001:db8::1 10.200.0.1 10.9.9.9/8 ::ffff:192.0.2.0/120 192.0.2.7"))
	var texts []string
	for _, p := range s {
		texts = append(texts, Text(p))
	}
	if got := strings.Join(texts, " "); got != "10.0.0.0/8 192.0.2.0/24 2001:db8::1" {
		t.Errorf("got %s", got)
	}
	for addr, want := range map[string]bool{
		"10.0.0.0": true, "10.255.0.1": true, "::ffff:192.0.2.9": true, "2001:db8::1%eth0": true,
		"9.255.255.255": false, "11.0.0.0": false, "2001:db8::2": false,
	} {
		if got := s.Contains(netip.MustParseAddr(addr)); got != want {
			t.Errorf("%s: got %v", addr, got)
		}
	}
}
