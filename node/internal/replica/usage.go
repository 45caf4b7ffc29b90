package replica

import (
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
)

// OwnGaps returns the times for which this replica may lack usage that its peers have counted,
// or that it has had no room for.
func (r *Replica) OwnGaps(now int64) (gaps []api.Gap) {
	present := time.Unix(0, r.Engine.Time(now)).UTC()
	if r.Engine.Behind() {
		gaps = append(gaps, api.Gap{To: present, Cause: "this node has not caught up with its peers; ask again, or ask another"})
	}
	reachable, expected := r.Engine.Side()
	if expected = max(expected, int64(r.Engine.Members())); reachable < expected {
		cause := fmt.Sprintf("this node reaches %d of %d members, and the rest may be counting beyond a partition", reachable, expected)
		gaps = append(gaps, api.Gap{To: present, Cause: cause})
	}
	if first, last := r.Engine.NoRoom(); last != 0 {
		cause := "the key table had no room for some clients; raise -max-keys"
		gaps = append(gaps, api.Gap{From: time.Unix(0, first).UTC(), To: time.Unix(0, last+1).UTC(), Cause: cause})
	}
	return gaps
}
