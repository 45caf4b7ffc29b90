package engine

import (
	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// The names of the three parts that their callers use.
type (
	ID        = store.ID
	Key       = store.Key
	Charge    = store.Charge
	Mode      = store.Mode
	Limit     = store.Limit
	LimitSpec = store.LimitSpec
	Receipt   = store.Receipt
	Drop      = store.Drop
	Hold      = admit.Hold
	Document  = gossip.Document
	Reply     = gossip.Reply
	Call      = gossip.Call
	Handler   = gossip.Handler
	PeerStats = gossip.PeerStats
)

// Their constants.
const (
	Enforce      = store.Enforce
	Shadow       = store.Shadow
	Tally        = store.Tally
	TendInterval = store.TendInterval
	MaxSkew      = store.MaxSkew
)

// Their errors.
var (
	ErrNoAnswer      = gossip.ErrNoAnswer
	ErrDeclined      = gossip.ErrDeclined
	ErrDocumentsFull = gossip.ErrDocumentsFull
)

// Admitted is [store.Admitted].
func Admitted(charges []Charge) bool { return store.Admitted(charges) }

// Check is [admit.Admission.Check].
func (e *Engine) Check(now int64, charges []Charge) *Hold { return e.Admission.Check(now, charges) }

// Settle is [admit.Admission.Settle].
func (e *Engine) Settle(now int64, r *Receipt, cost int64) { e.Admission.Settle(now, r, cost) }

// GiveBack is [admit.Admission.GiveBack].
func (e *Engine) GiveBack(now int64, l *Limit, key Key, units int64) {
	e.Admission.GiveBack(now, l, key, units)
}

// Cancel is [admit.Admission.Cancel].
func (e *Engine) Cancel(h *Hold) bool { return e.Admission.Cancel(0, h) }

// Waiting returns how many checks wait for a home.
func (e *Engine) Waiting() int { return e.Admission.Waits().Waiting }
