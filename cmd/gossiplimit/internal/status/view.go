package status

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/adminclient"
	"github.com/gossiplimit/gossiplimit/node"
)

// view is one look at a node.
type view struct {
	At time.Time `json:"at"`
	// Partial says that it comes from the metrics, for want of a token.
	Partial bool `json:"partial"`
	node.Status
	// The cluster in sum, which is all that the metrics tell of members.
	MemberCount         int     `json:"member_count"`
	SlowestTripSeconds  float64 `json:"slowest_round_trip_seconds"`
	WorstSyncLagSeconds float64 `json:"worst_sync_lag_seconds"`
}

func look(ctx context.Context, c *adminclient.Client) (*view, error) {
	if !c.HasToken() {
		body, err := c.Do(ctx, http.MethodGet, "metrics", nil)
		if err != nil {
			return nil, err
		}
		return fromMetrics(bytes.NewReader(body))
	}
	body, err := c.Do(ctx, http.MethodGet, "v1/status", nil)
	if err != nil {
		return nil, err
	}
	v := &view{At: time.Now()}
	if err := json.Unmarshal(body, &v.Status); err != nil || len(v.Members) == 0 {
		return nil, errors.New("the answer is not a node's status; " + adminclient.WrongAddress)
	}
	v.MemberCount = len(v.Members)
	for _, m := range v.Members {
		v.SlowestTripSeconds = max(v.SlowestTripSeconds, m.RoundTripSeconds)
		v.WorstSyncLagSeconds = max(v.WorstSyncLagSeconds, m.SyncLagSeconds)
	}
	return v, nil
}
