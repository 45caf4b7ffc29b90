package bucket_test

import (
	"fmt"
	"log"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
)

func Example() {
	meter, err := bucket.NewMeter(bucket.Rule{Algorithm: bucket.TokenBucket, Amount: 2, Window: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	var state bucket.State
	now := time.Date(2026, time.May, 1, 12, 0, 0, 0, time.UTC).UnixNano()
	for range 3 {
		reading := meter.Read(&state, now)
		verdict := meter.Decide(&state, &reading, bucket.Demand{Cost: 1})
		if verdict.Allowed {
			meter.Charge(&state, &reading, crdt.FirstReplica, 1)
		}
		fmt.Println(verdict.Allowed, verdict.Remaining, verdict.RetryAfter)
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 30s
}
