package admin

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/adminapi"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func (a api) subject(t adminapi.Target) (node.Subject, error) {
	s := node.Subject{Client: t.Client, Token: t.Token, Key: t.Key, Plan: t.Plan}
	if t.Address == "" {
		return s, nil
	}
	// An IPv6 client may be given as the status shows it.
	p, err := netip.ParsePrefix(t.Address)
	if err == nil && (p.IsSingleIP() || a.node.AddressGroup(p.Addr()) == p.Masked()) {
		s.Addr = p.Addr()
		return s, nil
	}
	if s.Addr, err = netip.ParseAddr(t.Address); err != nil {
		// The text is not echoed, in case it is a token in the wrong field.
		return s, fmt.Errorf("address: expected one address, such as 203.0.113.7, or the IPv6 /%d of one client; "+
			"a NAT64 or Teredo prefix holds many", a.node.Policy().Clients.IPv6Prefix)
	}
	return s, nil
}

// parseTime reads a length of time as the window of a rate is read, and so also takes days.
func parseTime(text string) (d time.Duration, ok bool) {
	if d, err := time.ParseDuration(text); err == nil {
		return d, true
	}
	rate, err := policy.ParseRate("1/" + text)
	return rate.Window(), err == nil
}
