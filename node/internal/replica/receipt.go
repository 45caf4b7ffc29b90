package replica

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A receipt says nothing of what was charged. That stays with the member that gave it, to
// which any other passes the finish. So one member decides which finish is the first, and
// no change to a receipt can reach a charge that it was not given for.

// The errors of package node's FinishReceipt, which documents them.
var (
	ErrBadReceipt     = errors.New("the receipt is not one that this cluster gave")
	ErrReceiptExpired = errors.New("the receipt has expired: its slots are free, and its estimated cost stands")
	ErrReceiptLost    = errors.New("the member that gave the receipt has gone or did not answer")
)

const (
	// maxOpen caps each book. The oldest receipt then expires early.
	maxOpen = 1 << 18
	sealLen = 16
)

// stub is what a receipt says, before its seal.
type stub struct {
	Member store.ID
	Slots  bool // which book has it
	Serial uint64
}

// books has the requests that wait for a finish. Those with slots have their own book, so
// that callers who never finish a plain check cannot push them out.
type books struct {
	mu           sync.Mutex
	rates, slots book
}

type book struct {
	open map[uint64]bill
	// Serials run from 1 to last. Those up to passed have been finished or have expired, and
	// dropped is the latest to have expired.
	last, passed, dropped uint64
}

type bill struct {
	charges []check.Receipt
	expires int64
}

func (bs *books) of(slots bool) *book {
	if slots {
		return &bs.slots
	}
	return &bs.rates
}

// drop removes the oldest bills, while they have expired or are too many.
func (b *book) drop(now int64) (dropped []bill) {
	for b.passed < b.last {
		oldest, open := b.open[b.passed+1]
		if open && now < oldest.expires && len(b.open) <= maxOpen {
			break
		}
		if b.passed++; open {
			delete(b.open, b.passed)
			dropped, b.dropped = append(dropped, oldest), b.passed
		}
	}
	return dropped
}

// GiveReceipt takes over the charges of an admitted request, and returns their receipt.
func (r *Replica) GiveReceipt(now int64, charges []check.Receipt) []byte {
	s := stub{Member: r.cfg.Engine.ID, Slots: slices.ContainsFunc(charges, holdsSlot)}
	r.books.mu.Lock()
	b := r.books.of(s.Slots)
	if b.open == nil {
		b.open = make(map[uint64]bill)
	}
	b.last++
	if s.Serial = b.last; len(charges) > 0 {
		b.open[s.Serial] = bill{charges: slices.Clone(charges), expires: now + int64(r.cfg.ReceiptTTL)}
	}
	dropped := b.drop(now)
	r.books.mu.Unlock()
	r.freeUnfinished(now, dropped)
	text, _ := binary.Append(nil, binary.BigEndian, s) // a stub has a fixed size
	return append(text, r.seal(text)...)
}

func holdsSlot(charge check.Receipt) bool { return charge.Concurrent() }

func (r *Replica) seal(text []byte) []byte {
	mac := hmac.New(sha256.New, r.cfg.Secret[:])
	mac.Write(text)
	return mac.Sum(nil)[:sealLen]
}

func readStub(receipt []byte) (s stub, err error) {
	n, err := binary.Decode(receipt, binary.BigEndian, &s)
	if err != nil || len(receipt) != n+sealLen {
		return s, ErrBadReceipt
	}
	return s, nil
}

func (r *Replica) expireReceipts(now int64) {
	r.books.mu.Lock()
	r.books.rates.drop(now)
	dropped := r.books.slots.drop(now)
	r.books.mu.Unlock()
	r.freeUnfinished(now, dropped)
}

func (r *Replica) freeUnfinished(now int64, bills []bill) {
	for _, b := range bills {
		if i := slices.IndexFunc(b.charges, holdsSlot); i >= 0 {
			r.Mistakes.Report(mistakes.Unfinished, b.charges[i].Limit.Name(),
				"a receipt was not finished in time, and its slots have been freed; finish every request, or raise -receipt-ttl")
			r.Free(now, b.charges)
		}
	}
}

// finish is the body of a call on wire.TopicFinish. The reply is one byte: an index of endings.
type finish struct {
	Receipt []byte     `json:"receipt"`
	Status  int        `json:"status,omitempty"`
	Costs   []api.Cost `json:"costs,omitempty"`
}

var endings = []error{nil, ErrBadReceipt, ErrReceiptExpired}

// FinishCall returns the member that gave a receipt, and what to send it on wire.TopicFinish.
func FinishCall(receipt []byte, status int, costs []api.Cost) (to store.ID, body []byte, err error) {
	s, err := readStub(receipt)
	if err != nil {
		return 0, nil, err
	}
	body, err = json.Marshal(finish{Receipt: receipt, Status: status, Costs: costs})
	if len(body) > wire.MaxBody {
		return 0, nil, fmt.Errorf("the costs take more than %d bytes", wire.MaxBody)
	}
	return s.Member, body, err
}

// FinishError returns what the reply to a FinishCall means.
func FinishError(reply gossip.Reply) error {
	if reply.Err != nil || len(reply.Body) != 1 || int(reply.Body[0]) >= len(endings) {
		return ErrReceiptLost
	}
	return endings[reply.Body[0]]
}

func (r *Replica) onFinish(now int64, body []byte) ([]byte, error) {
	var f finish
	if err := json.Unmarshal(body, &f); err != nil {
		return nil, err
	}
	charges, err := r.redeem(f.Receipt)
	if len(charges) > 0 {
		r.Finish(now, charges, f.Status, f.Costs)
		r.Free(now, charges)
	}
	return []byte{byte(slices.Index(endings, err))}, nil
}

// redeem returns a receipt's charges the first time, and after that none.
func (r *Replica) redeem(receipt []byte) ([]check.Receipt, error) {
	s, err := readStub(receipt)
	if cut := len(receipt) - sealLen; err != nil || !hmac.Equal(receipt[cut:], r.seal(receipt[:cut])) {
		return nil, ErrBadReceipt
	}
	r.books.mu.Lock()
	defer r.books.mu.Unlock()
	b := r.books.of(s.Slots)
	found, open := b.open[s.Serial]
	if !open && s.Serial <= b.dropped {
		return nil, ErrReceiptExpired
	}
	delete(b.open, s.Serial)
	return found.charges, nil
}
