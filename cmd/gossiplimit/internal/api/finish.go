package api

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"

	"github.com/gossiplimit/gossiplimit/node"
)

type finishBody struct {
	Receipt *string          `json:"receipt"`
	Status  int              `json:"status"`
	Cost    *int64           `json:"cost"`
	Costs   map[string]int64 `json:"costs"`
}

type finishAnswer struct{}

func (finishAnswer) isAnswer() {}

func (h *handler) finish(r *http.Request, x *room) *fault {
	var body finishBody
	if f := decode(x, &body); f != nil {
		return f
	}
	costs, f := body.costs()
	switch {
	case f != nil:
		return f
	case body.Receipt == nil:
		return invalid("receipt", "give the receipt that the check answered with")
	case body.Status != 0 && (body.Status < 100 || body.Status > 599):
		return invalid("status", "expected the response's HTTP status, from 100 to 599")
	}
	receipt, err := base64.StdEncoding.DecodeString(*body.Receipt)
	if err != nil {
		return invalid("receipt", "it is not one that a check answered with")
	}
	err = h.node.FinishReceipt(r.Context(), receipt, body.Status, costs...)
	switch {
	case errors.Is(err, node.ErrBadReceipt):
		return invalid("receipt", err.Error())
	case errors.Is(err, node.ErrReceiptExpired):
		return &fault{status: http.StatusGone, Error: err.Error(), Field: "receipt"}
	case err != nil:
		return unavailable(err)
	}
	x.write(finishAnswer{})
	return nil
}

// costs puts the cost of every limit first, since the last for a limit counts.
func (b *finishBody) costs() (costs []node.Cost, _ *fault) {
	switch {
	case len(b.Costs) > maxEntries:
		return nil, tooMany("costs")
	case b.Cost != nil && *b.Cost < 0:
		return nil, invalid("cost", "it cannot be negative")
	case b.Cost != nil:
		costs = append(costs, node.Cost{Units: *b.Cost})
	}
	for limit, units := range b.Costs {
		if units < 0 || limit == "" {
			return nil, invalid(fmt.Sprintf("costs.%.64s", limit), "expected a limit's name, and a cost of 0 or more")
		}
		costs = append(costs, node.Cost{Limit: limit, Units: units})
	}
	return costs, nil
}
