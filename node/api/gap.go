package api

import "time"

// Gap is a time for which a node may lack some usage.
type Gap struct {
	// From is zero if it is not known when the gap began, and To if it has not ended.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Cause is a sentence for an operator.
	Cause string `json:"cause"`
}
