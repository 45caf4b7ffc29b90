package replica

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/fields"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A receipt carries its own charges of rate, sealed, so it takes no memory and outlives its
// giver. One member at a time settles a giver's receipts, and any other passes a finish to it.
// That member marks the receipt and changes the counts in one step, so a finish may be repeated
// whatever became of the last.

// The errors of package node's FinishReceipt, which documents them.
var (
	ErrBadReceipt     = errors.New("the receipt is not one that this cluster gave")
	ErrReceiptExpired = errors.New("the receipt has expired, and its estimated cost stands")
	ErrReceiptLost    = errors.New("the member that settles the receipt did not answer; it is safe to try again")
)

// A driver waits CallPatience for each answer to a finish. After ErrReceiptLost it pauses for
// FinishPause and tries again, for FinishPatience, which outlasts the passing over of a dead member.
const (
	CallPatience   = time.Second
	FinishPause    = 50 * time.Millisecond
	FinishPatience = 10 * time.Second
)

const (
	// receiptVersion begins a receipt's contents. Its ticket follows, or 0, and then its charges.
	receiptVersion = 1
	// usualReceipt is room for one with a charge or two.
	usualReceipt = 256
)

// GiveReceipt takes over the charges of an admitted request, and returns their receipt.
func (r *Replica) GiveReceipt(now int64, charges []check.Receipt) []byte {
	var slots []check.Receipt
	for i := range charges {
		if charges[i].Concurrent() {
			slots = append(slots, charges[i])
		}
	}
	version, ticket := uint64(receiptVersion), uint64(0)
	if len(slots) > 0 {
		ticket = r.holdSlots(now, slots)
	}

	seal := r.ownSeal(now)
	serial := store.Serial{Giver: r.cfg.Engine.ID, Given: r.Engine.Time(now) / int64(time.Second), Number: r.given.Add(1)}
	f := fields.Coder{Data: seal.appendStub(make([]byte, 0, usualReceipt), serial)}
	fields.Int(&f, &version)
	fields.Int(&f, &ticket)
	for i := range charges {
		if !charges[i].Concurrent() {
			charges[i].Carry(&f)
		}
	}
	return seal.close(f.Data)
}

// Finish is a receipt and how its request ended. It is the body of a call on wire.TopicFinish,
// whose reply is one byte: an index of endings.
type Finish struct {
	Receipt []byte     `json:"receipt"`
	Status  int        `json:"status,omitempty"`
	Costs   []api.Cost `json:"costs,omitempty"`
}

var endings = []error{nil, ErrBadReceipt, ErrReceiptExpired}

// TryFinish settles a receipt, if that is for this replica to do. If it is for another, it
// returns that member and what to send it on wire.TopicFinish.
func (r *Replica) TryFinish(now int64, f *Finish) (to store.ID, body []byte, err error) {
	to, err = r.settleOrRefer(now, f)
	if to == 0 {
		return 0, nil, err
	}
	body, err = json.Marshal(f)
	if err != nil || len(body) > wire.MaxBody {
		return 0, nil, fmt.Errorf("the costs take more than %d bytes", wire.MaxBody)
	}
	return to, body, nil
}

// FinishError returns what the reply to a finish means.
func FinishError(reply gossip.Reply) error {
	if reply.Err != nil || len(reply.Body) != 1 || int(reply.Body[0]) >= len(endings) {
		return ErrReceiptLost
	}
	return endings[reply.Body[0]]
}

// EndFinish is told how a finish has ended, once the driver tries no more, and returns that.
func (r *Replica) EndFinish(f *Finish, err error) error {
	if err != nil && (len(f.Costs) > 0 || f.Status != 0) {
		r.Mistakes.Report(mistakes.Uncounted, err.Error(),
			"a finish has failed, so its true cost or status may not be counted; repeat it, or correct the usage with a charge or a refund")
	}
	return err
}

func (r *Replica) onFinish(now int64, body []byte) ([]byte, error) {
	var f Finish
	if err := json.Unmarshal(body, &f); err != nil {
		return nil, err
	}
	other, err := r.settleOrRefer(now, &f)
	ending := slices.Index(endings, err)
	if other != 0 || ending < 0 {
		return nil, ErrReceiptLost // the caller asks again, by when the two may agree on whom
	}
	return []byte{byte(ending)}, nil
}

// settleOrRefer settles a receipt, or returns the other member that may.
func (r *Replica) settleOrRefer(now int64, f *Finish) (other store.ID, err error) {
	serial, err := readSerial(f.Receipt)
	if err != nil {
		return 0, err
	}
	r.settling.RLock()
	defer r.settling.RUnlock()
	switch settler := r.Engine.Settler(now, serial.Giver); {
	case settler != 0 && settler != r.cfg.Engine.ID:
		return settler, nil
	case settler == 0 || r.leaving():
		return 0, ErrReceiptLost
	}
	return 0, r.settle(now, serial, f)
}

func (r *Replica) settle(now int64, serial store.Serial, f *Finish) error {
	ticket, charges, err := r.readReceipt(now, serial, f.Receipt)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(charges, func(c check.Receipt) bool { return c.Restored }) {
		r.Engine.Sync(now)
	}
	first, known := r.Engine.Finish(now, serial)
	if first {
		r.Finish(now, charges, f.Status, f.Costs)
	}
	if ticket != 0 && serial.Giver == r.cfg.Engine.ID {
		r.freeSlots(now, ticket)
	}
	if !known {
		return ErrReceiptExpired
	}
	return nil
}

func (r *Replica) readReceipt(now int64, serial store.Serial, receipt []byte) (ticket uint64, charges []check.Receipt, err error) {
	contents, genuine := r.unseal(receipt)
	f := fields.Coder{Data: contents, Reading: true}
	var version uint64
	fields.Int(&f, &version)
	fields.Int(&f, &ticket)
	if !genuine && r.unread() {
		return 0, nil, ErrReceiptLost // its seal may be in the database
	}
	if !genuine || version != receiptVersion {
		return 0, nil, ErrBadReceipt
	}
	if serial.Expired(r.Engine.Time(now)) {
		return ticket, nil, nil // its slices may have been sealed, so its charges must not be brought back
	}
	for rules := r.Settings.Rules(); len(f.Data) > 0; {
		charge, err := rules.Redeem(now, serial.Giver, &f)
		if err != nil {
			return 0, nil, fmt.Errorf("reading the receipt: %w", err)
		}
		charges = append(charges, charge)
	}
	return ticket, charges, nil
}
