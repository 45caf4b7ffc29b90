// Package check is the one decision path under every adapter. A request and a policy give
// charges, and the verdicts on those give a decision:
//
//	ck := new(Room).Check()  // on the caller's stack
//	ck.Begin(rules, now)
//	ck.Add(ctx, request)     // a Part for each limit, and its charges
//	hold := ck.Submit()      // the verdicts, at once or when the hold is done
//	ck.End(&decision, nil)
//
// It guarantees that
//
//   - a request is charged to all of its limits or to none, and an error charges nothing;
//   - a counter's key is the same on every member and in every release, and is made of
//     SHA-256 digests, so that it holds no text and no client can reach another's;
//   - a check that fits its [Room] allocates nothing here.
//
// [Rules] is a policy and its overrides, made ready. A [Sender] is who a request is from,
// and a [Counter] is that client's place under one [Limit]. All that can change a decision
// is here, overrides in force and bans too. What only watches decisions is in package ops.
//
// The package has no clock, socket or goroutine, so the node and the simulator share it.
package check
