package host

import (
	"context"

	"github.com/gossiplimit/gossiplimit/transport"
)

// NoNetwork is the Network of a node that never has a peer.
type NoNetwork struct{}

// Send implements Network.
func (NoNetwork) Send(uint64, []byte) error { return nil }

// SendReliable implements Network.
func (NoNetwork) SendReliable(uint64, []byte) error { return nil }

// Drain implements Network.
func (NoNetwork) Drain(<-chan struct{}) {}

// SeedsTried implements Network.
func (NoNetwork) SeedsTried() <-chan struct{} {
	tried := make(chan struct{})
	close(tried)
	return tried
}

// Addr implements Network.
func (NoNetwork) Addr() string { return "" }

// Members implements Network.
func (NoNetwork) Members() []transport.Member { return nil }

// Stats implements Network.
func (NoNetwork) Stats() transport.Stats { return transport.Stats{} }

// Close implements Network.
func (NoNetwork) Close(context.Context) error { return nil }
