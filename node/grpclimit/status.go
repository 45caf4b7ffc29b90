package grpclimit

import (
	"google.golang.org/grpc/status"

	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// httpStatus returns the status that count_status and reset_status see for a handler's error.
func httpStatus(err error) int {
	st, isStatus := status.FromError(err)
	if !isStatus {
		st = status.FromContextError(err) // as the server does
	}
	return httplimit.StatusOfCode(st.Code())
}
