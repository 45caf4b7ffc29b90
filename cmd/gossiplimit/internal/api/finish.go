package api

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"

	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
	"github.com/gossiplimit/gossiplimit/node"
)

type finishBody struct {
	Receipt *string        `json:"receipt"`
	Status  int            `json:"status"`
	Cost    *int64         `json:"cost"`
	Costs   entries[int64] `json:"costs"`
}

func (h *handler) finish(ctx context.Context, body *finishBody) (none done, _ error) {
	costs, err := body.costs()
	switch {
	case err != nil:
		return none, err
	case body.Receipt == nil:
		return none, jsonapi.Invalid("receipt", "give the receipt that the check answered with")
	case body.Status != 0 && (body.Status < 100 || body.Status > 599):
		return none, jsonapi.Invalid("status", "expected the response's HTTP status, from 100 to 599")
	}
	receipt, err := base64.StdEncoding.DecodeString(*body.Receipt)
	if err != nil {
		return none, jsonapi.Invalid("receipt", "it is not one that a check answered with")
	}
	err = h.node.FinishReceipt(ctx, receipt, body.Status, costs...)
	switch {
	case errors.Is(err, node.ErrBadReceipt):
		return none, jsonapi.Invalid("receipt", err.Error())
	case errors.Is(err, node.ErrReceiptExpired):
		return none, &jsonapi.Error{Status: http.StatusGone, Cause: err.Error(), Field: "receipt"}
	case err != nil:
		return none, unavailable(err)
	}
	return none, nil
}

// costs puts the cost of every limit first, since the last for a limit counts.
func (b *finishBody) costs() (costs []node.Cost, _ error) {
	switch {
	case len(b.Costs) > maxEntries:
		return nil, tooMany("costs")
	case b.Cost != nil && *b.Cost < 0:
		return nil, jsonapi.Invalid("cost", "it cannot be negative")
	case b.Cost != nil:
		costs = append(costs, node.Cost{Units: *b.Cost})
	}
	for limit, units := range b.Costs {
		if units < 0 || limit == "" {
			return nil, jsonapi.Invalid(fmt.Sprintf("costs.%.64s", limit), "expected a limit's name, and a cost of 0 or more")
		}
		costs = append(costs, node.Cost{Limit: limit, Units: units})
	}
	return costs, nil
}
