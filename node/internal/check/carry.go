package check

import (
	"errors"

	"github.com/gossiplimit/gossiplimit/node/internal/fields"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// ErrUnreadable is for carried charges that this release did not write.
var ErrUnreadable = errors.New("the charges cannot be read")

// Carry writes a charge of rate, so that any replica can settle it.
func (r *Receipt) Carry(f *fields.Coder) {
	name, carried := r.Limit.name, r.Limit.rules.cfg.Engine.Carry(&r.Receipt)
	f.Text(&name)
	carried.Code(f)
	r.code(f)
}

// Redeem reads a charge that a giver has carried.
func (rules *Rules) Redeem(now int64, giver store.ID, f *fields.Coder) (r Receipt, err error) {
	var name string
	var carried store.Carried
	f.Text(&name)
	carried.Code(f)
	if f.Short {
		return r, ErrUnreadable
	}
	if r.Receipt, err = rules.cfg.Engine.Redeem(now, giver, &carried); err != nil {
		return r, err
	}
	r.Limit = rules.Find(name)
	r.code(f)
	if r.Limit == nil || r.Limit.concurrent {
		// The policy has changed, or only the giver's requests had the limit. The cost still counts.
		r = Receipt{Receipt: r.Receipt, Limit: &Limit{rules: rules, name: name}}
	}
	return r, nil
}

// code lists the fields beside the charge itself and its Limit.
func (r *Receipt) code(f *fields.Coder) {
	traced := r.Trace != nil
	late := r.Late != nil && !r.Limit.readsRequest()
	f.Flags(&traced, &late)
	if late {
		r.codeLate(f)
	}
	if !traced {
		return
	}
	if f.Reading {
		r.Trace = &Trace{Counter: Counter{Limit: r.Limit}, Counted: true}
	}
	t := r.Trace
	held := t.Held != nil
	addr, _ := t.Addr.MarshalBinary() // it never fails
	addrText := string(addr)
	f.Flags(&t.Known, &held)
	f.Array(t.Digest[:])
	fields.Int(f, &t.Kind)
	fields.Int(f, &t.generation)
	f.Text(&t.Name)
	f.Text(&t.Client)
	f.Text(&addrText)
	if !f.Reading {
		return
	}
	_ = t.Addr.UnmarshalBinary([]byte(addrText)) // it is as it was written
	if held {
		t.Held = r.Receipt.Limit
	}
}
